//! Decides whether an event that the broker has refused is sent again.
//!
//! A refusal has two causes that look the same. A subscriber's queue may be full, and then sending
//! again only floods the other subscribers. Or the channel was opened just after a cluster node died,
//! and still takes that node for the leader of a subscriber's queue. It then refuses every event until
//! the node is back, while a new channel works. So the first refusals are retried on a new channel.

use std::time::{Duration, Instant};

/// Long enough for a queue to elect a new leader.
const RETRY_FOR: Duration = Duration::from_secs(5);
/// A refusal that comes this long after the last one is taken to have a new cause.
const QUIET: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, Default)]
pub struct Refusals {
    /// The times of the first and the last refusal in the current series.
    span: Option<(Instant, Instant)>,
}

impl Refusals {
    /// Notes a refusal. True if the event is to be sent again, on a new channel.
    pub fn should_retry(&mut self, now: Instant) -> bool {
        let ongoing = self.span.filter(|(_, last)| now - *last < QUIET);
        let first = ongoing.map_or(now, |(first, _)| first);
        self.span = Some((first, now));
        now - first < RETRY_FOR
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_that_keeps_refusing_is_retried_only_at_first() {
        let (start, mut refusals) = (Instant::now(), Refusals::default());
        let seconds = [0, 4, 5, 30, 59, 100, 106];
        let retried = seconds.map(|at| refusals.should_retry(start + Duration::from_secs(at)));
        assert_eq!(retried, [true, true, false, false, false, true, false]);
    }
}
