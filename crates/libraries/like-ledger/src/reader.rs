//! The connections for lists, totals and rankings. They are few and their time is short, so that
//! these queries take nothing from the loads of cold items.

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
use sqlx::{AssertSqlSafe, FromRow, PgConnection, postgres::PgRow, raw_sql};
use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

use crate::{Ledger, LedgerError, calls::array, database::PROMPT, lists, rankings, totals};

const CONNECTIONS: u32 = 4;
const LONGEST_QUEUE: Duration = Duration::from_secs(1);
/// A query names the index it wants by its `ORDER BY`. With sorting off, the planner cannot prefer
/// to sort a set that it takes for small. Postgres gives up before [`PROMPT`] does, which keeps the
/// connection.
const READING: &str = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SET LOCAL enable_sort = off; \
                       SET LOCAL enable_incremental_sort = off; SET LOCAL work_mem = '32MB'; \
                       SET LOCAL statement_timeout = '2s'";

/// Reads lists, totals and rankings from the ledger.
#[derive(Clone)]
pub struct Reader {
    /// It has one connection more than there are turns, for whoever holds `promoting`.
    pub(crate) ledger: Ledger,
    pub(crate) promoting: Arc<Mutex<()>>,
    pub(crate) shared: Arc<Shared>,
    turns: Arc<Semaphore>,
    /// For each partition, the version through which every answer must have its writes.
    required: Arc<[AtomicI64]>,
    /// Set when it reads for end users.
    share: Option<Arc<Share>>,
}

/// The part of a [`Reader`]'s connections that end users may take. Their questions are batched
/// apart from those of keys, so that a key never waits for an end user's turn.
pub struct ReaderShare {
    share: Arc<Share>,
    batches: Arc<Shared>,
}

impl ReaderShare {
    pub fn new(keys: Arc<KeyActivity>) -> Self {
        Self {
            share: Arc::new(Share::new(CONNECTIONS / 2, keys)),
            batches: Arc::default(),
        }
    }
}

/// The questions that wait to share a query.
#[derive(Default)]
pub(crate) struct Shared {
    pub pages: lists::Pages,
    pub totals: totals::Totals,
    pub rankings: rankings::Rankings,
}

impl Reader {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            ledger: Ledger::new(config, CONNECTIONS + 1)?,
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
        format!(
            "\"{}\".require_positions({})",
            self.ledger.schema,
            array(versions)
        )
    }

    /// The same reader, whose queries count against the end users' share.
    pub fn limited_to(&self, share: &ReaderShare) -> Self {
        Self {
            shared: share.batches.clone(),
            share: Some(share.share.clone()),
            ..self.clone()
        }
    }

    async fn turn(&self) -> Result<(SemaphorePermit<'_>, Option<SharePermit<'_>>), LedgerError> {
        let share = match &self.share {
            Some(share) => Some(share.acquire(1).await.ok_or(LedgerError::ShareIsFull)?),
            None => None,
        };
        // A timeout inside the pool would pass for a broken connection, and open more of them.
        let turn = tokio::time::timeout(LONGEST_QUEUE, self.turns.acquire()).await;
        let turn = turn.ok().and_then(Result::ok).ok_or(LedgerError::Timeout)?;
        Ok((turn, share))
    }

    /// Calls one of the ledger's functions.
    pub(crate) async fn call<R: for<'r> FromRow<'r, PgRow>>(
        &self,
        call: &str,
    ) -> Result<Vec<R>, LedgerError> {
        let _turn = self.turn().await?;
        let call = format!("{call} WHERE {}", self.requirement());
        self.ledger.call(&call).await
    }

    /// Runs statements that see the ledger at one moment.
    pub(crate) async fn read<T>(
        &self,
        statements: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Result<T, LedgerError> {
        let _turn = self.turn().await?;
        let read = async {
            let mut transaction = self.begin().await?;
            let result = statements(&mut transaction).await?;
            transaction.commit().await?;
            Ok(result)
        };
        self.ledger.database.within(PROMPT, read).await
    }

    pub(crate) async fn begin(&self) -> Result<crate::Transaction, LedgerError> {
        let settings = format!("{}; {READING}", self.ledger.settings);
        let mut transaction = self.ledger.database.begin(&settings).await?;
        let require = AssertSqlSafe(format!("SELECT {}", self.requirement()));
        raw_sql(require).execute(&mut *transaction).await?;
        Ok(transaction)
    }
}
