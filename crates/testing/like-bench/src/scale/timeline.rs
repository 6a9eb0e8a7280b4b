//! What a load's history says about the time after a fault.

use std::time::{Duration, Instant};

use crate::load::{Exchange, History, Latency};

/// Prints a load's rate, latency and refusals.
pub fn summarize(name: &str, history: &History) {
    let Some(latency) = Latency::of(&history.exchanges) else {
        return println!("- {name}: nothing was sent");
    };
    println!(
        "- {name}: {:.0} requests/s, {latency}; {} of {} refused",
        history.rate_until(history.ended()),
        history.refusals(),
        history.exchanges.len()
    );
    if let Some(body) = &history.first_refusal {
        println!("  - first refusal: {body}");
    }
}

pub fn acknowledged_likes(exchanges: &[Exchange]) -> impl Iterator<Item = &Exchange> {
    (exchanges.iter()).filter(|one| one.edge.is_some() && !one.refused)
}

/// How long after `since` a like that was sent since then was first acknowledged.
pub fn until_writes_resume(exchanges: &[Exchange], since: Instant) -> Option<Duration> {
    let first = acknowledged_likes(exchanges).find(|like| like.sent >= since)?;
    Some(first.answered - since)
}

/// The replies of each whole second from `since` to the last of them.
pub fn by_second(exchanges: &[Exchange], since: Instant) -> Vec<Vec<Exchange>> {
    let mut seconds: Vec<Vec<Exchange>> = Vec::new();
    for exchange in exchanges.iter().filter(|one| one.answered >= since) {
        let second = (exchange.answered - since).as_secs() as usize;
        seconds.resize_with(seconds.len().max(second + 1), Vec::new);
        seconds[second].push(*exchange);
    }
    seconds.pop();
    seconds
}

/// How many seconds pass before each later one has replies, no 503, and a p99 under `limit`.
/// `None` if the last is not yet like that.
pub fn until_calm(seconds: &[Vec<Exchange>], limit: Duration) -> Option<usize> {
    let calm = |second: &&Vec<Exchange>| {
        second.iter().all(|one| !one.refused)
            && Latency::of(*second).is_some_and(|latency| latency.p99 < limit)
    };
    let calm_at_end = seconds.iter().rev().take_while(calm).count();
    (calm_at_end > 0).then(|| seconds.len() - calm_at_end)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::load::Edge;

    /// Likes from (sent, answered, refused), in milliseconds after the instant returned.
    fn likes(times: &[(u64, u64, bool)]) -> (Vec<Exchange>, Instant) {
        let start = Instant::now();
        let like = |&(sent, answered, refused)| Exchange {
            edge: Some(Edge { item: 1, user: 1 }),
            sent: start + Duration::from_millis(sent),
            answered: start + Duration::from_millis(answered),
            refused,
        };
        (times.iter().map(like).collect(), start)
    }

    #[test]
    fn calm_starts_after_the_last_slow_silent_or_refusing_second() {
        let calm = |second_one: &[(u64, u64, bool)]| {
            let rest = [(2000, 2001, false), (3000, 3001, false)];
            let (likes, start) = likes(&[&[(0, 1, false)], second_one, &rest].concat());
            until_calm(&by_second(&likes, start), Duration::from_millis(100))
        };
        assert_eq!(calm(&[(1000, 1001, false)]), Some(0));
        assert_eq!(calm(&[(1000, 1200, false)]), Some(2));
        assert_eq!(calm(&[(1000, 1001, true)]), Some(2));
        assert_eq!(calm(&[]), Some(2));
        assert_eq!(until_calm(&[Vec::new()], Duration::MAX), None);
    }

    #[test]
    fn writes_resume_with_the_first_success_that_was_sent_after_the_fault() {
        let (likes, start) = likes(&[(5, 12, false), (12, 20, true), (70, 90, false)]);
        let resumed = until_writes_resume(&likes, start + Duration::from_millis(10));
        assert_eq!(resumed, Some(Duration::from_millis(80)));
    }
}
