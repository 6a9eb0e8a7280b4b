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
use crate::{Hold, LedgerError, database::Transaction};

/// Both steps together stay below the idle timeout of the claim that waits for them.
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
    transaction: Transaction,
    began: Instant,
    locked: Vec<&'a Count>,
    /// The items whose row is missing, or is locked by someone else.
    held: Vec<(Id, Hold)>,
}

impl CountColumn {
    /// Locks the rows of those items whose row exists and is free.
    pub(super) async fn lock<'a>(
        &'a self,
        counts: &'a [Count],
        timeouts: Timeouts,
    ) -> Result<LockedRows<'a>, LedgerError> {
        let find = format!(
            "SELECT coalesce(array_agg(n), '{{}}') FROM (SELECT item.n \
             FROM unnest({}) WITH ORDINALITY AS item (id, n) JOIN {} AS target ON {}",
            self.id_array(),
            self.table,
            self.has_id()
        );
        let lock = async {
            let settings = format!("{APPLICATION_PATH}; {SETTINGS}; {}", timeouts.settings());
            let mut transaction = self.database.begin(&settings).await?;
            let began = Instant::now();
            let mut holds = vec![Some(Hold::Missing); counts.len()];
            let mut rest: Vec<usize> = (0..counts.len()).collect();
            let passes = [
                ("FOR NO KEY UPDATE OF target SKIP LOCKED", None),
                ("", Some(Hold::Waiting)),
            ];
            for (locking, hold) in passes {
                if rest.is_empty() {
                    break;
                }
                let ids: Vec<_> = rest.iter().map(|&i| counts[i].item.as_str()).collect();
                let find = query_scalar(AssertSqlSafe(format!("{find} {locking}) AS found")));
                let found: Vec<i64> = find.bind(ids).fetch_one(&mut *transaction).await?;
                for n in found {
                    holds[rest[n as usize - 1]] = hold.clone();
                }
                rest.retain(|&i| holds[i].is_some());
            }
            let mut rows = LockedRows {
                column: self,
                transaction,
                began,
                locked: Vec::new(),
                held: Vec::new(),
            };
            for (count, hold) in counts.iter().zip(holds) {
                match hold {
                    None => rows.locked.push(count),
                    // A row that comes later starts at zero by itself.
                    Some(Hold::Missing) if count.count == 0 => {}
                    Some(hold) => rows.held.push((count.item.clone(), hold)),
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
    pub async fn run(&mut self, statement: String) -> Result<Vec<PgRow>, LedgerError> {
        let counts = self.locked.iter();
        let (ids, counts): (Vec<_>, Vec<_>) = counts.map(|c| (c.item.as_str(), c.count)).unzip();
        let update = query(AssertSqlSafe(statement)).bind(ids).bind(counts);
        let update = async {
            if self.began.elapsed() > LATE {
                let no_waiting = raw_sql("SET LOCAL lock_timeout = '1ms'");
                no_waiting.execute(&mut *self.transaction).await?;
            }
            Ok(update.fetch_all(&mut *self.transaction).await?)
        };
        self.column.database.within(LIMIT, update).await
    }

    /// Returns the items that must wait.
    pub async fn commit(self) -> Result<Vec<(Id, Hold)>, LedgerError> {
        let commit = async { Ok(self.transaction.commit().await?) };
        self.column.database.within(LIMIT, commit).await?;
        Ok(self.held)
    }

    pub async fn roll_back(self) -> Result<(), LedgerError> {
        let roll_back = async { Ok(self.transaction.rollback().await?) };
        self.column.database.within(LIMIT, roll_back).await
    }
}

/// A value out of range, a constraint, and a trigger's exception or wait are the fault of one row.
pub(super) fn refusal(error: &LedgerError) -> Option<Hold> {
    let LedgerError::Sql(sqlx::Error::Database(error)) = error else {
        return None;
    };
    let code = error.code()?;
    if code == LOCK_NOT_AVAILABLE || code == DEADLOCK_DETECTED {
        return Some(Hold::Waiting);
    }
    // A trigger may raise any code.
    let details = error.try_downcast_ref::<PgDatabaseError>();
    let is_raised = details.and_then(PgDatabaseError::routine) == Some("exec_stmt_raise");
    let mut classes = ["22", "23", "44", "P0"].iter();
    (is_raised || classes.any(|class| code.starts_with(class)))
        .then(|| Hold::Unwritable(error.message().into()))
}
