//! The sinks, their owners, and the dirty items whose counts each sink must still be sent.
//!
//! The table `marks` holds dirty items in batches. An item that cannot be written yet is deferred:
//! it moves to `held_marks`, which has a row for each item.

mod claim;
mod dirty;
mod heartbeat;
mod spec;

use sea_orm::{ActiveValue::Set, FromQueryResult, prelude::*};
use sqlx::query;

pub use crate::entities::sink::Model as Sink;
use crate::{
    LedgerError, Pool, Result,
    database::SHORT,
    entities::{set_aside, sink},
    partitions::lock_partitions,
    values::all_by_name,
};
pub use claim::{Claim, MISSING_ROWS_KEPT, RetryReason};
pub(crate) use claim::{forget_missing, try_lock};
pub(crate) use dirty::{mark_dirty, mark_dirty_for};
pub use heartbeat::Heartbeat;
pub(crate) use spec::register;
pub use spec::{SinkKind, SinkSpec};

/// Who writes the counts in a column. The service always owns the events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Undecided,
    Service,
    Application,
}

impl Owner {
    pub(crate) fn from_stored(ours: Option<bool>) -> Self {
        match ours {
            None => Self::Undecided,
            Some(true) => Self::Service,
            Some(false) => Self::Application,
        }
    }
}

impl Sink {
    pub fn owner(&self) -> Owner {
        Owner::from_stored(self.ours)
    }
}

/// How a sink is doing.
#[derive(Clone, Debug, Default, FromQueryResult)]
pub struct SinkReport {
    ours: Option<bool>,
    pub problem: Option<String>,
    /// Every count is being sent again.
    pub resending: bool,
    pub pending: i64,
    pub lag_ms: i64,
    pub missing: i64,
    pub unwritable: i64,
    /// One of the missing items.
    pub missing_example: Option<String>,
    /// One of the unwritable items, and why.
    pub unwritable_example: Option<String>,
    /// Why the sweep has stopped correcting the column.
    pub sweep_stopped: Option<String>,
}

impl SinkReport {
    pub fn owner(&self) -> Owner {
        Owner::from_stored(self.ours)
    }
}

/// Hands out each sink's dirty items, and records the state of the sinks.
#[derive(Clone)]
pub struct SinkStore(pub(crate) Pool);

impl SinkStore {
    pub async fn find(&self, spec: &SinkSpec) -> Result<Sink> {
        let key = spec.key_column();
        let find = self.0.in_transaction(async |tx| spec.find(tx, key).await);
        let missing = LedgerError::Corrupt("no row for this sink; run `likectl migrate`");
        self.0.within(SHORT, find).await?.ok_or(missing)
    }

    /// The ids of the sinks that have something to be sent now.
    pub async fn due(&self) -> Result<Vec<i32>> {
        let read = self.0.fetch_all(query(include_str!("due.sql")));
        let ids = self.0.within(SHORT, read).await?;
        Ok(ids.into_iter().map(|(id,)| id).collect())
    }

    /// Records who owns a column, unless that has changed since `sink` was read. If the service is
    /// the owner, the sink is then sent every count that the ledger has.
    pub async fn set_owner(&self, sink: &Sink, owner: Owner) -> Result<()> {
        let ours = (owner != Owner::Undecided).then_some(owner == Owner::Service);
        let update = query(include_str!("set_owner.sql")).bind(sink.id);
        let update = self.0.in_transaction(async |tx| {
            // With this lock, every write is either part of the resend or marks the sink's item dirty.
            lock_partitions(tx).await?;
            Ok(update.bind(sink.ours).bind(ours).execute(tx.sql()).await?)
        });
        update.await.map(drop)
    }

    /// Records for the status why a sink is failing, or that it no longer is.
    pub async fn set_problem(&self, sink: &Sink, problem: Option<String>) -> Result<()> {
        let row = sink::ActiveModel {
            id: Set(sink.id),
            problem: Set(problem),
            ..Default::default()
        };
        let update = self.0.in_transaction(async |tx| Ok(row.update(tx).await?));
        self.0.within(SHORT, update).await.map(drop)
    }

    /// A report for each sink, in order, and the number of messages that were set aside.
    pub async fn reports(&self, specs: &[SinkSpec]) -> Result<(Vec<SinkReport>, i64)> {
        let reports = spec::bind_specs(query(include_str!("report.sql")), specs);
        let read = self.0.in_transaction(async |tx| {
            let reports = all_by_name(reports.fetch_all(tx.sql()).await?)?;
            Ok((reports, set_aside::Entity::find().count(tx).await? as i64))
        });
        self.0.within(SHORT, read).await
    }
}
