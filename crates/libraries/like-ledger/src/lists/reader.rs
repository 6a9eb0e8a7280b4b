//! The connections for lists, totals and rankings. They are a small, separate pool with short
//! timeouts, so that these queries cannot slow down the loading of cold items.

use std::{
    sync::{
        Arc,
        atomic::{AtomicI64, Ordering},
    },
    time::Duration,
};

use like_core::Version;
use like_runtime::{
    Config,
    config::ConfigError,
    share::{KeyActivity, Share, SharePermit},
};
use sqlx::{AssertSqlSafe, FromRow, postgres::PgRow, raw_sql};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use super::{Row, batches::Batches, plain::PageRequest, rankings, totals};
use crate::{LedgerError, Pool, Result, Transaction, database::SHORT, values::array};

const CONNECTIONS: u32 = 4;
const LONGEST_QUEUE: Duration = Duration::from_secs(1);
/// A query selects its index with `ORDER BY`. With sorting off, the planner cannot choose to sort a
/// set that it wrongly takes for small. Postgres times out before we do, which keeps the connection.
const READING: &str = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL enable_sort = off; \
                       SET LOCAL enable_incremental_sort = off; SET LOCAL work_mem = '32MB'; \
                       SET LOCAL statement_timeout = '2s'";

/// Reads lists, totals and rankings from the ledger.
#[derive(Clone)]
pub struct ListReader {
    /// It has one connection more than there are turns, for whoever holds `promoting`.
    pub(super) pool: Pool,
    pub(super) promoting: Arc<Mutex<()>>,
    pub(super) shared: Arc<Shared>,
    turns: Arc<Semaphore>,
    /// For each partition, the version through which every answer must have its writes.
    required: Arc<[AtomicI64]>,
    /// Set when it reads for end users.
    share: Option<Arc<Share>>,
}

/// The part of a [`ListReader`]'s connections that end users may take. Their requests are batched
/// separately, so that a caller with an API key never waits for an end user's turn.
pub struct ListReaderShare {
    share: Arc<Share>,
    batches: Arc<Shared>,
}

impl ListReaderShare {
    pub fn new(keys: Arc<KeyActivity>) -> Self {
        Self {
            share: Arc::new(Share::new(CONNECTIONS / 2, keys)),
            batches: Arc::default(),
        }
    }
}

/// The requests that are waiting to share a query.
#[derive(Default)]
pub(super) struct Shared {
    /// By the name of the SQL function that answers them.
    pub pages: Batches<&'static str, PageRequest, Vec<Row>>,
    pub totals: totals::Totals,
    pub rankings: rankings::Rankings,
}

impl ListReader {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            pool: Pool::new(config, CONNECTIONS + 1)?,
            promoting: Arc::default(),
            shared: Arc::default(),
            turns: Arc::new(Semaphore::new(CONNECTIONS as usize)),
            share: None,
            required: (0..config.partitions).map(|_| AtomicI64::new(0)).collect(),
        })
    }

    /// Makes every later query fail unless it sees a partition's writes through this version. The
    /// ledger has been seen to have them, but a standby that replaces it may not.
    pub fn require(&self, partition: u16, version: Version) {
        self.required[usize::from(partition)].fetch_max(version, Ordering::SeqCst);
    }

    fn requirement(&self) -> String {
        let versions = self.required.iter().map(|one| one.load(Ordering::SeqCst));
        let (schema, versions) = (&self.pool.schema, array(versions));
        format!("\"{schema}\".require_positions({versions})")
    }

    /// The same reader, whose queries count against the end users' share.
    pub fn limited_to(&self, share: &ListReaderShare) -> Self {
        Self {
            shared: share.batches.clone(),
            share: Some(share.share.clone()),
            ..self.clone()
        }
    }

    async fn turn(&self) -> Result<(SemaphorePermit<'_>, Option<SharePermit<'_>>)> {
        let share = match &self.share {
            Some(share) => Some(share.acquire(1).await.ok_or(LedgerError::ShareIsFull)?),
            None => None,
        };
        // A timeout inside the pool would be mistaken for a broken connection, and replace the pool.
        let turn = tokio::time::timeout(LONGEST_QUEUE, self.turns.acquire()).await;
        let turn = turn.ok().and_then(Result::ok).ok_or(LedgerError::Timeout)?;
        Ok((turn, share))
    }

    /// Calls one of the ledger's functions.
    pub(super) async fn call<R: for<'r> FromRow<'r, PgRow>>(&self, call: &str) -> Result<Vec<R>> {
        let _turn = self.turn().await?;
        let call = format!("{call} WHERE {}", self.requirement());
        self.pool.call(&call).await
    }

    /// Runs statements on one snapshot.
    pub(super) async fn read<T>(
        &self,
        statements: impl AsyncFnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let _turn = self.turn().await?;
        let read = async {
            let mut tx = self.begin().await?;
            let result = statements(&mut tx).await?;
            tx.commit().await.map(|()| result)
        };
        self.pool.within(SHORT, read).await
    }

    pub(super) async fn begin(&self) -> Result<Transaction> {
        let mut tx = self.pool.begin(READING).await?;
        let require = AssertSqlSafe(format!("SELECT {}", self.requirement()));
        raw_sql(require).execute(tx.sql()).await?;
        Ok(tx)
    }
}
