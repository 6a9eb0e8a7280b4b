//! Decides the next step towards an open epoch. The decision depends only on the state of the ledger
//! and of Redis, so any instance can continue where another stopped.

use std::time::{Duration, Instant};

use like_core::Version;
use like_ledger::Partition;
use like_redis::State;

use super::FRESH_FOR;

/// The margin allows for clocks that run at slightly different rates.
const CLOSING_FOR: Duration = FRESH_FOR.saturating_add(Duration::from_millis(100));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EpochStep {
    Serve,
    Wait,
    /// Send what survives of the outbox, then the closing fence.
    Close,
    /// Send what survives of the outbox, store a token, then send the opening fence.
    Open,
    /// Install the ledger's epoch with its token.
    Install(u128),
}

/// Whether the ledger lacks writes that Redis can no longer send. True is reliable only if the ledger
/// was read after Redis. Otherwise the ledger may have advanced since it was read.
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
    pub fn next(&mut self, now: Instant, ledger: &Partition, redis: &State) -> EpochStep {
        if redis.epoch > ledger.epoch {
            return EpochStep::Wait;
        }
        if !ledger.open {
            self.closing.take_if(|(epoch, _)| *epoch != ledger.epoch);
            let (_, since) = *self.closing.get_or_insert((ledger.epoch, now));
            // Nobody can be answering for a partition that has never been open.
            let quiet = ledger.epoch == 0 || now - since > CLOSING_FOR;
            return if quiet {
                EpochStep::Open
            } else {
                EpochStep::Wait
            };
        }
        self.closing = None;
        if redis.epoch == ledger.epoch {
            let whole = redis.trusted && redis.head >= ledger.position;
            return if whole {
                EpochStep::Serve
            } else {
                EpochStep::Close
            };
        }
        match ledger.token {
            Some(token) if self.uninstallable != Some(ledger.epoch) => {
                EpochStep::Install(token.as_u128())
            }
            _ => EpochStep::Close,
        }
    }

    /// Redis lacks this epoch's token, so the epoch has to be fenced too.
    pub fn could_not_install(&mut self, epoch: Version) {
        self.uninstallable = Some(epoch);
    }
}
