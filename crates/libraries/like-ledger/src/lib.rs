//! The like service's durable record in Postgres, and the count columns.
//!
//! Ordinary queries go through sea-orm's entities. Bulk ones are SQL files beside their callers,
//! and take arrays.

mod actions;
mod apply;
mod audit;
mod batch_size;
mod batches;
mod calls;
mod column;
mod cursor;
mod database;
mod encoding;
mod entities;
mod error;
mod export;
mod hosts;
mod ids;
mod imports;
mod incarnation;
mod inspect;
mod items;
mod jobs;
mod lists;
mod order;
mod prepare;
mod rankings;
mod reader;
mod removed;
mod repartition;
mod sinks;
mod tasks;
mod totals;
mod upkeep;
mod zero_counts;

use std::sync::Arc;

use like_core::ActionName;
use like_runtime::{
    Config,
    config::{Action, ConfigError},
};
use sea_orm::{ConnectionTrait, DatabaseTransaction, TransactionTrait};

pub use audit::{Census, Counted, Owed};
pub use batch_size::BatchSize;
pub use column::{
    ColumnSource, ColumnWriter, ComparedRows, Confirmation, CountColumn, Fitness, HiddenTables,
    Rows, Suspect, SweepPass, WrongRow,
};
pub use database::Database;
pub use error::LedgerError;
pub use export::{Export, Held};
pub use imports::{
    BARRED, Comparison, Fates, Import, Lack, Lacking, OverCap, QueryOutput, SourceRows, StagedPage,
    StagedRow, Staging,
};
pub use incarnation::Incarnation;
pub use inspect::Inspection;
pub use items::{LastTimes, MemberPage, Members, Roll, Snapshot, Stored, Wanted};
pub use jobs::{Bars, CapCheck, Job, JobRecord, Listing, NewJob, NewerBars, Stage, Trace};
pub use lists::{List, Listed, Page, Side};
pub use order::Partition;
pub use rankings::{LONGEST_WINDOW, SHORTEST_WINDOW};
pub use reader::{Reader, ReaderShare};
pub use removed::RemovedAction;
pub use sinks::{Claim, Hold, MISSING_ROWS_KEPT, Presence, Sink, SinkReport, SinkSpec};
pub use tasks::{CONSUMER, ProcessReport, Progress};

use database::Transaction;

/// A pool of connections to the ledger. It connects when first used.
#[derive(Clone)]
pub struct Ledger {
    database: Database,
    schema: Arc<str>,
    /// What every transaction sets. Nothing is set on the session, which a pooler may share.
    settings: Arc<str>,
    tallies: Arc<[ActionName]>,
    /// The actions that have `max_per_user`.
    capped: Arc<[ActionName]>,
    promoted: Arc<tokio::sync::Mutex<totals::Promoted>>,
}

impl Ledger {
    pub fn new(config: &Config, connections: u32) -> Result<Self, ConfigError> {
        // Every query here is a lookup by key. With the other plans off, it stays one on a table
        // that has grown a thousandfold since it was last analysed.
        let settings = format!(
            "SET LOCAL search_path = \"{}\"; SET LOCAL jit = off; SET LOCAL enable_seqscan = off; \
             SET LOCAL enable_bitmapscan = off; SET LOCAL enable_memoize = off; \
             SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL statement_timeout = '30s'; \
             SET LOCAL idle_in_transaction_session_timeout = '5s'",
            config.namespace
        );
        let those = |are: fn(&&Action) -> bool| {
            let actions = config.actions().filter(are);
            actions.map(|action| action.name.clone()).collect()
        };
        Ok(Self {
            tallies: those(|action| action.is_tally()),
            capped: those(|action| action.max_per_user.is_some()),
            promoted: Arc::default(),
            database: Database::new(config, "database_url", &config.database_url()?, connections)?,
            schema: config.namespace.as_str().into(),
            settings: settings.into(),
        })
    }

    /// Starts a transaction for bulk statements.
    async fn begin(&self) -> Result<Transaction, LedgerError> {
        self.database.begin(&self.settings).await
    }

    /// Runs statements in a transaction of their own.
    async fn alone<T>(
        &self,
        statements: impl AsyncFnOnce(&mut sqlx::PgConnection) -> sqlx::Result<T>,
    ) -> Result<T, LedgerError> {
        self.database.alone(&self.settings, statements).await
    }

    /// The same, for a commit that must be on disk before anything follows from it.
    async fn durably<T>(
        &self,
        statements: impl AsyncFnOnce(&mut sqlx::PgConnection) -> sqlx::Result<T>,
    ) -> Result<T, LedgerError> {
        let settings = format!("{}; {}", self.settings, database::DURABLE);
        self.database.alone(&settings, statements).await
    }

    /// Starts a transaction for entities.
    async fn begin_orm(&self) -> Result<DatabaseTransaction, LedgerError> {
        let transaction = self.database.orm().await?.begin().await?;
        let settings = format!("{}; {}", database::READ_COMMITTED, self.settings);
        transaction.execute_unprepared(&settings).await?;
        Ok(transaction)
    }
}
