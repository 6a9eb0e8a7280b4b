//! What to do with a partition, given what the ledger and Redis say. It goes by their state alone,
//! so any instance can resume the steps of another.

use std::time::{Duration, Instant};

use like_core::Version;
use like_ledger::Partition;
use like_redis::State;

use super::FRESH_FOR;

/// The margin allows for clocks that run at slightly different rates.
const CLOSING_FOR: Duration = FRESH_FOR.saturating_add(Duration::from_millis(100));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Serve,
    Wait,
    /// Send what survives of the outbox, then the closing fence.
    Close,
    /// Send what survives of the outbox, store a token, then send the opening fence.
    Open,
    /// Install the ledger's epoch with its token.
    Install(u128),
}

/// Whether the ledger lacks writes that Redis can no longer send. It means so only if the ledger
/// was read after Redis; otherwise the ledger may just have moved on since.
pub fn is_lost(redis: &State, ledger: &Partition) -> bool {
    (redis.epoch, redis.trimmed) > (ledger.epoch, ledger.position)
}

#[derive(Debug, Default)]
pub struct Opener {
    /// When this instance first saw an epoch closing.
    closing: Option<(Version, Instant)>,
    /// An epoch whose token Redis lacks.
    uninstallable: Option<Version>,
}

impl Opener {
    /// The ledger must have been read before Redis, and both before `now`.
    pub fn next(&mut self, now: Instant, ledger: &Partition, redis: &State) -> Step {
        if redis.epoch > ledger.epoch {
            return Step::Wait;
        }
        if !ledger.open {
            self.closing.take_if(|(epoch, _)| *epoch != ledger.epoch);
            let (_, since) = *self.closing.get_or_insert((ledger.epoch, now));
            // Nobody can be answering for a partition that has never been open.
            let quiet = ledger.epoch == 0 || now - since > CLOSING_FOR;
            return if quiet { Step::Open } else { Step::Wait };
        }
        self.closing = None;
        if redis.epoch == ledger.epoch {
            let whole = redis.trusted && redis.head >= ledger.position;
            return if whole { Step::Serve } else { Step::Close };
        }
        match ledger.token {
            Some(token) if self.uninstallable != Some(ledger.epoch) => {
                Step::Install(token.as_u128())
            }
            _ => Step::Close,
        }
    }

    /// Redis lacks this epoch's token, so the epoch has to be fenced too.
    pub fn could_not_install(&mut self, epoch: Version) {
        self.uninstallable = Some(epoch);
    }
}
