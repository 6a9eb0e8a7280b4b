//! What all loads of large items share: reading the ledger a page at a time, and the claim in Redis
//! that keeps two instances from loading the same item.

use std::time::{Duration, Instant};

use like_core::Item;
use like_ledger::{BatchSize, ItemStore, Ledger, LedgerError, MemberPage};
use like_redis::{LoadAttempt, LoadLock, RedisConnection, StoreError};
use like_runtime::{Config, config::ConfigError, telemetry::Task};
use tokio::sync::Semaphore;

use crate::{epoch::Epoch, metrics::METRICS};

/// The most members or keys of a large item that one query reads.
const PAGE: usize = 20_000;
/// Queries are sized to take this long. They time out after 3 s.
pub const QUERY_TARGET: Duration = Duration::from_secs(1);

/// The ledger connections for loading, shared by all partitions. Large sets have their own, so that
/// a lookup never queues behind one.
pub struct LoadPools {
    pub lookups: ItemStore,
    pub large_sets: ItemStore,
    page_size: BatchSize,
    paging: Task,
    pub tally_permits: Semaphore,
    /// No request waits for a fill or for the read cache's scan, so each runs one at a time.
    pub fill_permit: Semaphore,
    pub scan_permit: Semaphore,
}

impl LoadPools {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            lookups: Ledger::new(config, u32::from(config.partitions).clamp(2, 4))?.items,
            large_sets: Ledger::new(config, 4)?.items,
            page_size: BatchSize::new(PAGE, PAGE, QUERY_TARGET),
            paging: Task::on_demand("large-sets", "reading a large set from the ledger"),
            tally_permits: Semaphore::new(2),
            fill_permit: Semaphore::new(1),
            scan_permit: Semaphore::new(1),
        })
    }

    /// Calls `read` with a limit that Postgres can deliver in time. Returns the page and that limit.
    pub async fn read_page<T, F>(
        &self,
        read: impl FnOnce(i64) -> F,
    ) -> Result<(T, i64), LedgerError>
    where
        F: Future<Output = Result<T, LedgerError>>,
    {
        let limit = self.page_size.get();
        let page = self.page_size.measure(limit, read(limit as i64));
        Ok((self.paging.attempt(page).await?, limit as i64))
    }

    /// The next page of a set's members. `None` if the query fails or the epoch has ended.
    pub async fn members_after(
        &self,
        epoch: &Epoch,
        item: &Item,
        after: &str,
    ) -> Option<(MemberPage, i64)> {
        let read = |limit| self.large_sets.members(epoch.partition, item, after, limit);
        let page = self.read_page(read).await.ok();
        page.filter(|(page, _)| page.epoch == epoch.id)
    }
}

/// A load of one large item that this instance has claimed.
pub struct ChunkedLoad {
    pub connection: RedisConnection,
    pub claim: LoadLock,
    started: Instant,
}

pub enum NotClaimed {
    AlreadyResident,
    LoadingElsewhere,
}

impl ChunkedLoad {
    pub async fn begin(epoch: &Epoch, item: &Item) -> Result<Result<Self, NotClaimed>, StoreError> {
        let mut connection = epoch.store.connection().await?;
        let claimed = connection.begin_load(item, epoch.position()).await?;
        let started = Instant::now();
        Ok(match claimed {
            LoadAttempt::Locked(claim) => Ok(Self {
                connection,
                claim,
                started,
            }),
            LoadAttempt::Resident => Err(NotClaimed::AlreadyResident),
            LoadAttempt::Busy => Err(NotClaimed::LoadingElsewhere),
        })
    }

    pub async fn renew_claim(&mut self) -> Result<(), StoreError> {
        self.connection.renew_load_lock(&self.claim).await
    }

    pub async fn end(mut self, succeeded: bool) -> Result<(), StoreError> {
        if succeeded {
            METRICS.large.sets.inc();
            (METRICS.large.seconds).observe(self.started.elapsed().as_secs_f64());
        }
        self.connection.end_load(self.claim).await
    }
}
