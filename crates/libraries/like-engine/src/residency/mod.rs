//! Residency: Redis holds the items that are in use, and the ledger holds them all.
//!
//! No request waits for a set. It waits for a lookup, which brings the count and its own user's
//! edge, and the set is filled in beside it or later. Only a tally has to be whole to be written.

mod eviction;
mod filling;
mod lookup;
mod misses;
mod roster;
mod tallies;

use std::{sync::Arc, time::Duration};

use like_ledger::{BatchSize, Ledger, LedgerError};
use like_redis::StoreError;
use like_runtime::{Config, config::ConfigError, telemetry::Task};
use tokio::sync::{Semaphore, mpsc};

pub use eviction::{evict, is_nearly_full, is_tight, is_too_large, usual_length};
pub use lookup::{Lookup, Purpose};
pub use roster::keep_rosters;
pub use tallies::TallyLoad;

use crate::{batch::Queued, serving::Serving};

/// A set up to this size comes with a lookup, and a larger one in chunks of this size. It is even,
/// since each of a tally's keys is two lines.
pub const SMALL: i64 = 2000;
/// How many members or keys of a large item one query reads at most.
const PAGE: usize = 20_000;
/// A query of a lane has 3 s.
const QUERY_TARGET: Duration = Duration::from_secs(1);

/// Large loads have their own connections, so that no lookup queues behind one.
pub struct Lanes {
    pub small: Ledger,
    pub large: Ledger,
    page: BatchSize,
    paging: Task,
    tally_turns: Semaphore,
    /// For filling a set, and for making a set's filter. Nobody waits for either.
    fill_turn: Semaphore,
    pub filter_turn: Semaphore,
}

impl Lanes {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            small: Ledger::new(config, u32::from(config.partitions).clamp(2, 4))?,
            large: Ledger::new(config, 4)?,
            page: BatchSize::new(PAGE, PAGE, QUERY_TARGET),
            paging: Task::on_demand("large-sets", "reading a large set from the ledger"),
            tally_turns: Semaphore::new(2),
            fill_turn: Semaphore::new(1),
            filter_turn: Semaphore::new(1),
        })
    }

    /// Reads a page of a large set, of a size that Postgres delivers in time. Also returns that size.
    pub async fn read_page<T, F>(
        &self,
        read: impl FnOnce(i64) -> F,
    ) -> Result<(T, i64), LedgerError>
    where
        F: Future<Output = Result<T, LedgerError>>,
    {
        let size = self.page.get();
        let page = self.page.measure(size, read(size as i64));
        Ok((self.paging.attempt(page).await?, size as i64))
    }
}

pub async fn load(
    serving: Arc<Serving>,
    lookups: mpsc::Receiver<Queued<Lookup>>,
    tallies: mpsc::Receiver<TallyLoad>,
) -> Result<(), StoreError> {
    let to_fill = filling::Waiting::default();
    tokio::select! {
        result = lookup::answer(&serving, lookups, &to_fill) => result,
        result = filling::fill(&serving, &to_fill) => result,
        result = tallies::load(&serving, tallies) => result,
    }
}
