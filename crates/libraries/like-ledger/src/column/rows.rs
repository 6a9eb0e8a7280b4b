//! One transaction that writes counts without getting in the application's way.
//!
//! Our rows are locked without waiting, but a trigger may wait for a row that the application
//! holds. Postgres looks for a deadlock only once a session has waited for a second, and this
//! transaction has ended by then, so the application is not the victim.

use std::time::{Duration, Instant};

use like_events::{Count, Id};
use sqlx::{
    AssertSqlSafe,
    postgres::{PgDatabaseError, PgRow},
    query, query_scalar, raw_sql,
};

use super::{APPLICATION_PATH, CountColumn};
use crate::{LedgerError, Result, RetryReason, Transaction};

/// The limit for locking and for updating. Together they stay below the claim's idle timeout.
const LIMIT: Duration = Duration::from_secs(7);
const SETTINGS: &str = "SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL jit = off; \
    SET LOCAL random_page_cost = 1; SET LOCAL enable_mergejoin = off; SET CONSTRAINTS ALL IMMEDIATE";

/// An update that starts later than this could still run when the application looks for a deadlock.
const LATE: Duration = Duration::from_millis(600);

const LOCK_NOT_AVAILABLE: &str = "55P03";
const DEADLOCK_DETECTED: &str = "40P01";

/// How long each statement may take.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Timeouts {
    Batch,
    /// For a row that is too slow even alone. It outlasts the deadlock timeout, so its triggers
    /// may not wait for a lock.
    SlowRow,
}

impl Timeouts {
    fn settings(self) -> &'static str {
        match self {
            Self::Batch => "SET LOCAL lock_timeout = '20ms'; SET LOCAL statement_timeout = '250ms'",
            Self::SlowRow => "SET LOCAL lock_timeout = '1ms'; SET LOCAL statement_timeout = '3s'",
        }
    }
}

pub(super) struct LockedRows<'a> {
    column: &'a CountColumn,
    tx: Transaction,
    began: Instant,
    locked: Vec<&'a Count>,
    /// The items whose row is missing, or is locked by someone else.
    deferred: Vec<(Id, RetryReason)>,
}

impl CountColumn {
    /// Locks the rows of those items whose row exists and is free.
    pub(super) async fn lock<'a>(
        &'a self,
        counts: &'a [Count],
        timeouts: Timeouts,
    ) -> Result<LockedRows<'a>> {
        let find = format!(
            "SELECT coalesce(array_agg(n), '{{}}') FROM (SELECT item.n \
             FROM unnest({}) WITH ORDINALITY AS item (id, n) JOIN {} AS target ON {}",
            self.id_array(),
            self.table,
            self.has_id()
        );
        let lock = async {
            let settings = format!("{APPLICATION_PATH}; {SETTINGS}; {}", timeouts.settings());
            let mut tx = self.database.begin(&settings).await?;
            let began = Instant::now();
            let mut reasons = vec![Some(RetryReason::Missing); counts.len()];
            let mut rest: Vec<usize> = (0..counts.len()).collect();
            let passes = [
                ("FOR NO KEY UPDATE OF target SKIP LOCKED", None),
                ("", Some(RetryReason::Waiting)),
            ];
            for (locking, reason) in passes {
                if rest.is_empty() {
                    break;
                }
                let ids: Vec<_> = rest.iter().map(|&i| counts[i].item.as_str()).collect();
                let find = query_scalar(AssertSqlSafe(format!("{find} {locking}) AS found")));
                let found: Vec<i64> = find.bind(ids).fetch_one(tx.sql()).await?;
                for n in found {
                    reasons[rest[n as usize - 1]] = reason.clone();
                }
                rest.retain(|&i| reasons[i].is_some());
            }
            let mut rows = LockedRows {
                column: self,
                tx,
                began,
                locked: Vec::new(),
                deferred: Vec::new(),
            };
            for (count, reason) in counts.iter().zip(reasons) {
                match reason {
                    None => rows.locked.push(count),
                    // A row that is inserted later starts at zero anyway.
                    Some(RetryReason::Missing) if count.count == 0 => {}
                    Some(reason) => rows.deferred.push((count.item.clone(), reason)),
                }
            }
            Ok(rows)
        };
        self.database.within(LIMIT, lock).await
    }

    /// Sets the rows of the ids `$1` to the counts `$2`, where they differ.
    pub(super) fn update_statement(&self) -> String {
        let Self { table, count, .. } = self;
        format!(
            "UPDATE {table} AS target SET {count} = item.count \
             FROM unnest({}, $2::bigint[]) AS item (id, count) \
             WHERE {} AND target.{count} IS DISTINCT FROM item.count",
            self.id_array(),
            self.has_id()
        )
    }
}

impl LockedRows<'_> {
    pub fn is_empty(&self) -> bool {
        self.locked.is_empty()
    }

    /// Runs the update, or its `EXPLAIN`, on the locked rows. An error releases the locks at once.
    pub async fn run(&mut self, statement: String) -> Result<Vec<PgRow>> {
        let counts = self.locked.iter();
        let (ids, counts): (Vec<_>, Vec<_>) = counts.map(|c| (c.item.as_str(), c.count)).unzip();
        let update = query(AssertSqlSafe(statement)).bind(ids).bind(counts);
        let update = async {
            if self.began.elapsed() > LATE {
                let no_waiting = raw_sql("SET LOCAL lock_timeout = '1ms'");
                no_waiting.execute(self.tx.sql()).await?;
            }
            Ok(update.fetch_all(self.tx.sql()).await?)
        };
        self.column.database.within(LIMIT, update).await
    }

    /// Returns the items that must wait.
    pub async fn commit(self) -> Result<Vec<(Id, RetryReason)>> {
        self.column.database.within(LIMIT, self.tx.commit()).await?;
        Ok(self.deferred)
    }

    pub async fn roll_back(self) -> Result<()> {
        let roll_back = self.tx.roll_back();
        self.column.database.within(LIMIT, roll_back).await
    }
}

/// The reason to defer a row, if the error is caused by a row: a value out of range, a constraint,
/// or a trigger that raises an exception or waits for a lock.
pub(super) fn refusal(error: &LedgerError) -> Option<RetryReason> {
    let LedgerError::Sql(sqlx::Error::Database(error)) = error else {
        return None;
    };
    let code = error.code()?;
    if code == LOCK_NOT_AVAILABLE || code == DEADLOCK_DETECTED {
        return Some(RetryReason::Waiting);
    }
    // A trigger may raise any code.
    let details = error.try_downcast_ref::<PgDatabaseError>();
    let is_raised = details.and_then(PgDatabaseError::routine) == Some("exec_stmt_raise");
    let mut classes = ["22", "23", "44", "P0"].iter();
    (is_raised || classes.any(|class| code.starts_with(class)))
        .then(|| RetryReason::Unwritable(error.message().into()))
}
