//! Residency: Redis holds the items that are in use, each whole, and the ledger holds them all.

mod eviction;
mod large;
mod roster;
mod small;

use std::sync::Arc;

use like_events::Id;
use like_ledger::{Ledger, Stored};
use like_log::{Item, Version};
use like_redis::{Reading, StoreError};
use like_runtime::{Config, config::ConfigError};
use tokio::sync::{Semaphore, mpsc};

pub use eviction::{evict, is_nearly_full, is_tight, is_too_large, usual_length};
pub use roster::keep_rosters;

use crate::serving::{Reply, Serving};

/// A request's interest in a cold item.
pub struct Want {
    pub item: Item,
    pub need: Need,
}

pub enum Need {
    /// A write needs the set in Redis. Success means only that the write is worth trying again.
    Set { for_job: bool, reply: Reply<()> },
    /// A read is answered from a ledger that has reached `floor`.
    Reading {
        user: Option<Id>,
        floor: Version,
        reply: Reply<Reading>,
    },
}

/// Loads of different sizes have their own connections, so that none queues behind a larger one.
pub struct Lanes {
    pub small: Ledger,
    large: Ledger,
    large_turns: Semaphore,
    huge_turns: Semaphore,
}

impl Lanes {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            small: Ledger::new(config, u32::from(config.partitions).clamp(2, 4))?,
            large: Ledger::new(config, 4)?,
            large_turns: Semaphore::new(2),
            huge_turns: Semaphore::new(2),
        })
    }
}

/// The total that an item is loaded with, if it is a tally.
fn total(serving: &Serving, item: &Item, stored: &Stored) -> Option<i64> {
    let action = serving.instance.config.action(&item.action)?;
    action.is_tally().then_some(stored.count)
}

pub async fn load(serving: Arc<Serving>, wants: mpsc::Receiver<Want>) -> Result<(), StoreError> {
    let (live, live_wants) = mpsc::channel(large::QUEUE);
    let (of_jobs, job_wants) = mpsc::channel(large::QUEUE);
    tokio::select! {
        result = small::load(&serving, wants, large::Queues { live, of_jobs }) => result,
        result = large::load(&serving, live_wants) => result,
        result = large::load_for_jobs(&serving, job_wants) => result,
    }
}
