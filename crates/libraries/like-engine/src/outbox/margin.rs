//! Keeps writes in the outbox for a while after the ledger has them, so that they can be sent again
//! if a Postgres failover loses its last commits.
//!
//! A standby that lags by less than the margin has every commit that its primary has held for that
//! long. So only the time between two polls of the same incarnation of the ledger counts, and time
//! during which Postgres is away does not.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use like_core::Version;
use like_ledger::Incarnation;

/// Even a full Redis keeps this much, which is more than a healthy standby lacks.
const SHORTEST: Duration = Duration::from_secs(1);

/// A poll of the ledger that succeeded.
#[derive(Clone, Copy, Debug)]
pub struct LedgerPoll {
    pub incarnation: Incarnation,
    pub started: Instant,
    pub ended: Instant,
}

#[derive(Default)]
pub struct Margin {
    last: Option<LedgerPoll>,
    /// The positions that are still within the margin, each with when it was first seen.
    recent: VecDeque<(Instant, Version)>,
    outlived: Version,
}

impl Margin {
    /// Notes the position that a poll showed, and returns the last one that the ledger has held for
    /// the whole margin.
    pub fn trim_through(
        &mut self,
        poll: LedgerPoll,
        position: Version,
        margin: Duration,
    ) -> Version {
        let last = self.last.replace(poll);
        if last.is_some_and(|last| last.incarnation != poll.incarnation) {
            self.recent.clear();
            self.outlived = 0;
        }
        self.outlived = self.outlived.min(position);
        while (self.recent.pop_back_if(|(_, seen)| *seen > position)).is_some() {}
        if (self.recent.back()).map_or(self.outlived, |(_, seen)| *seen) < position {
            self.recent.push_back((poll.ended, position));
        }
        let is_old = |(at, _): &mut (Instant, _)| poll.started.duration_since(*at) >= margin;
        while let Some((_, seen)) = self.recent.pop_front_if(is_old) {
            self.outlived = seen;
        }
        self.outlived
    }

    /// The margin for a Redis that is nearly full and has nothing left to evict. Each new poll gives
    /// up the oldest quarter of what is kept.
    pub fn shortened(&self, poll: LedgerPoll, margin: Duration) -> Duration {
        let is_new = self.last.is_none_or(|last| last.started < poll.started);
        match self.recent.front() {
            Some((oldest, _)) if is_new => {
                let kept = poll.started.duration_since(*oldest);
                (kept * 3 / 4).max(SHORTEST).min(margin)
            }
            _ => margin,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    fn polls() -> impl Fn(i64, u64) -> LedgerPoll {
        let start = Instant::now();
        move |incarnation, second| LedgerPoll {
            incarnation: Incarnation(incarnation),
            started: start + Duration::from_secs(second),
            ended: start + Duration::from_secs(second),
        }
    }

    #[test]
    fn a_position_is_trimmed_once_the_same_server_has_held_it_for_the_margin() {
        let (poll, mut margin) = (polls(), Margin::default());
        let mut at = |incarnation, second, position| {
            margin.trim_through(poll(incarnation, second), position, MINUTE)
        };
        assert_eq!([at(1, 0, 10), at(1, 59, 20), at(1, 60, 30)], [0, 0, 10]);
        // The standby that takes over ten minutes later has to hold each position anew.
        assert_eq!([at(2, 660, 15), at(2, 661, 30)], [0, 0]);
        assert_eq!([at(2, 720, 30), at(2, 721, 40)], [15, 30]);
        // So does a ledger whose tables were put back by hand.
        assert_eq!([at(2, 722, 20), at(2, 780, 40), at(2, 781, 40)], [20; 3]);
        assert_eq!(at(2, 840, 40), 40);
    }

    #[test]
    fn a_full_redis_shortens_the_margin_step_by_step_and_only_while_postgres_answers() {
        let (poll, mut margin) = (polls(), Margin::default());
        for second in 0..40 {
            margin.trim_through(poll(1, second), second as i64, MINUTE);
        }
        let mut when_full = |second: u64| {
            let shortened = margin.shortened(poll(1, second), MINUTE);
            margin.trim_through(poll(1, second), second as i64, shortened)
        };
        assert_eq!([when_full(40), when_full(40), when_full(40)], [10; 3]);
        // With a poll each second, the last three are all that it keeps.
        assert_eq!((41..=80).map(when_full).last(), Some(77));
    }
}
