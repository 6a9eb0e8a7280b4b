use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use like_log::Version;
use like_redis::Memory;

use crate::residency::{is_nearly_full, is_tight};

/// Keeps the outbox behind the ledger, so that a Postgres failover that loses its last commits can
/// be filled in again.
#[derive(Default)]
pub struct Margin(VecDeque<(Instant, Version)>);

impl Margin {
    /// The margin that Redis has room for. Most of it goes before any item does. A Redis that is
    /// always nearly full still keeps what an asynchronous standby usually lacks.
    pub fn within(memory: &Memory) -> Duration {
        Duration::from_secs(match memory {
            _ if is_nearly_full(memory) => 0,
            _ if is_tight(memory) => 3,
            _ => 60,
        })
    }

    /// Notes the ledger's position, and returns how far the outbox may be trimmed.
    pub fn trim_through(&mut self, now: Instant, position: Version, margin: Duration) -> Version {
        self.0.push_back((now, position));
        let mut through = 0;
        while let Some((_, then)) = self.0.pop_front_if(|(at, _)| now - *at >= margin) {
            through = then;
        }
        through.min(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outbox_is_kept_for_a_minute_unless_memory_is_tight() {
        let start = Instant::now();
        let mut margin = Margin::default();
        let mut at = |seconds, position, used| {
            let memory = Memory {
                used,
                limit: 100,
                ..Default::default()
            };
            let now = start + Duration::from_secs(seconds);
            margin.trim_through(now, position, Margin::within(&memory))
        };
        assert_eq!(at(0, 10, 50), 0);
        assert_eq!(at(59, 20, 50), 0);
        assert_eq!(at(60, 30, 50), 10);
        assert_eq!(
            at(120, 25, 50),
            25,
            "a ledger that went back needs the rest again"
        );
        assert_eq!(at(123, 40, 80), 25);
        assert_eq!(at(124, 50, 95), 50);
    }
}
