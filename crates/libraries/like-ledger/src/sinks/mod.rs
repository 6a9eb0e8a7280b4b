//! The sinks, whose they are, and the marks that say which items each must be sent.

mod claim;
mod consumers;
mod marks;
mod report;

use like_core::ActionName;
use like_runtime::{
    Config,
    config::{Column, ConfigError},
};
use sea_orm::{
    ActiveModelTrait, ActiveValue::Set, ColumnTrait, DatabaseTransaction, EntityTrait, QueryFilter,
};
use sqlx::{PgConnection, query, query_scalar};

pub(crate) use claim::try_lock;
pub use claim::{Claim, Hold};
pub use consumers::Presence;
pub(crate) use marks::{mark, mark_for};
pub use report::SinkReport;

pub use crate::entities::sink::Model as Sink;
use crate::{
    Ledger, LedgerError,
    apply::lock_partitions,
    database::{BULK, PROMPT},
    entities::sink,
};

/// How many items without a row each column goes on trying. The sweep finds the others' rows.
pub const MISSING_ROWS_KEPT: usize = 1000;

/// A sink as the configuration describes it.
#[derive(Clone, Debug)]
pub struct SinkSpec {
    pub action: ActionName,
    pub ids: like_events::IdType,
    /// `None` for the `.count` events.
    pub column: Option<Column>,
    pub target: String,
}

impl SinkSpec {
    pub fn all(config: &Config) -> Result<Vec<Self>, ConfigError> {
        let mut specs = Vec::new();
        for action in config.actions() {
            let events = Self {
                action: action.name.clone(),
                ids: action.ids,
                column: None,
                target: String::new(),
            };
            if let Some(column) = &action.column {
                specs.push(Self {
                    column: Some(column.clone()),
                    target: column.target()?,
                    ..events.clone()
                });
            }
            specs.push(events);
        }
        Ok(specs)
    }

    pub fn name(&self) -> String {
        let what = if self.column.is_some() {
            "column"
        } else {
            "count"
        };
        format!("{}.{what}", self.action)
    }

    /// The column's key, which is part of its identity. Empty for the events.
    pub(crate) fn key_column(&self) -> &str {
        self.column.as_ref().map_or("", |column| &column.key)
    }

    /// Why a column that is the application's is not written, and the next step.
    pub fn not_ours(&self) -> String {
        format!(
            "{} already holds the application's own counts, so it is left alone. Once the \
             application has stopped updating it, run `likectl repair {} --take-over`",
            self.target, self.action
        )
    }

    async fn find(
        &self,
        transaction: &DatabaseTransaction,
        key_column: &str,
    ) -> Result<Option<Sink>, LedgerError> {
        let found = sink::Entity::find()
            .filter(sink::Column::Action.eq(self.action.number()))
            .filter(sink::Column::Target.eq(&self.target))
            .filter(sink::Column::KeyColumn.eq(key_column));
        Ok(found.one(transaction).await?)
    }
}

/// The actions, targets and keys of these sinks, as queries take them.
fn identities(specs: &[SinkSpec]) -> (Vec<i32>, Vec<&str>, Vec<&str>) {
    let specs = specs.iter();
    specs
        .map(|spec| {
            (
                spec.action.number(),
                spec.target.as_str(),
                spec.key_column(),
            )
        })
        .collect()
}

async fn forget_missing(
    connection: &mut PgConnection,
    sink: Option<i32>,
    step: i64,
) -> sqlx::Result<u64> {
    let forget = query(include_str!("forget_missing.sql")).bind(sink);
    let forget = forget.bind(MISSING_ROWS_KEPT as i64).bind(step);
    Ok(forget.execute(connection).await?.rows_affected())
}

pub(crate) async fn register(
    transaction: &DatabaseTransaction,
    config: &Config,
) -> Result<(), LedgerError> {
    for spec in SinkSpec::all(config)? {
        if spec.find(transaction, spec.key_column()).await?.is_some() {
            continue;
        }
        let mut row = sink::ActiveModel {
            key_column: Set(spec.key_column().into()),
            ..Default::default()
        };
        // A column that was registered before keys were recorded is taken to have this key.
        if let Some(keyless) = spec.find(transaction, "").await? {
            row.id = Set(keyless.id);
            row.update(transaction).await?;
        } else {
            row.action = Set(spec.action.number());
            row.ours = Set(spec.column.is_none().then_some(true));
            // After a failover, the ledger may have writes from before this row.
            row.resend_after = Set(spec.column.is_none().then(String::new));
            row.target = Set(spec.target);
            row.insert(transaction).await?;
        }
    }
    Ok(())
}

impl Ledger {
    pub async fn sink(&self, spec: &SinkSpec) -> Result<Sink, LedgerError> {
        let read = async {
            let transaction = self.begin_orm().await?;
            let sink = spec.find(&transaction, spec.key_column()).await?;
            transaction.commit().await?;
            sink.ok_or(LedgerError::Corrupt(
                "no row for this sink; run `likectl migrate`",
            ))
        };
        self.database.within(PROMPT, read).await
    }

    /// The ids of the sinks that have something to be sent now.
    pub async fn due_sinks(&self) -> Result<Vec<i32>, LedgerError> {
        let due = query_scalar(include_str!("due.sql"));
        let read = self.alone(async |to| due.fetch_all(to).await);
        self.database.within(PROMPT, read).await
    }

    /// Drops the marks that no sink will use, about `limit` at a time. True if there may be more.
    pub async fn drop_useless_marks(&self, limit: i64) -> Result<bool, LedgerError> {
        let released = query(include_str!("drop_marks.sql")).bind(limit);
        self.alone(async |to| {
            let released = released.execute(&mut *to).await?.rows_affected();
            Ok(released + forget_missing(to, None, limit).await? >= limit as u64)
        })
        .await
    }

    /// Records whose a column is, unless that has changed since `sink` was read. A sink that is
    /// ours from here on is sent every count that the ledger has.
    pub async fn set_owner(&self, sink: &Sink, ours: bool) -> Result<(), LedgerError> {
        let write = async {
            let mut transaction = self.begin().await?;
            // Each transaction that applies writes then either is in the resend or marks this sink.
            lock_partitions(&mut transaction).await?;
            let update = query(include_str!("set_owner.sql")).bind(sink.id);
            let update = update.bind(sink.ours).bind(ours);
            update.execute(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        };
        self.database.within(BULK, write).await
    }

    /// Shows in the status why a sink is failing, or that it no longer is.
    pub async fn set_problem(
        &self,
        sink: &Sink,
        problem: Option<String>,
    ) -> Result<(), LedgerError> {
        let write = async {
            let transaction = self.begin_orm().await?;
            let row = sink::ActiveModel {
                id: Set(sink.id),
                problem: Set(problem),
                ..Default::default()
            };
            row.update(&transaction).await?;
            Ok(transaction.commit().await?)
        };
        self.database.within(PROMPT, write).await
    }
}
