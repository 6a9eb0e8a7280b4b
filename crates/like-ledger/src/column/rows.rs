//! Writes counts without getting in the application's way.
//!
//! Rows are locked first and never waited for, so the application cannot be the victim of a
//! deadlock with us. The caller asks its claim for the counts only after that: whoever holds a row's lock has a
//! count at least as new as the row's, however long it was paused.

use std::time::Duration;

use like_events::{Count, Id};
use sqlx::{AssertSqlSafe, query, query_scalar, raw_sql};

use super::CountColumn;
use crate::{Hold, LedgerError, database::Transaction};

/// Both steps together stay below the idle timeout of the claim that waits for them.
const LIMIT: Duration = Duration::from_secs(7);
/// The lock timeout is below Postgres's default deadlock timeout, in case a trigger waits.
const SETTINGS: &str = "SET LOCAL lock_timeout = '100ms'; SET LOCAL statement_timeout = '7s'; \
    SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL jit = off; \
    SET LOCAL random_page_cost = 1; SET LOCAL enable_mergejoin = off; SET CONSTRAINTS ALL IMMEDIATE";

const LOCK_NOT_AVAILABLE: &str = "55P03";

pub struct LockedRows<'a> {
    column: &'a CountColumn,
    transaction: Transaction,
    /// For each item, why its row is not ours to write.
    holds: Vec<Option<Hold>>,
}

impl CountColumn {
    /// Locks the rows of those items whose row exists and is free.
    pub async fn lock(&self, items: &[Id]) -> Result<LockedRows<'_>, LedgerError> {
        let Self {
            table,
            key,
            key_type,
            ..
        } = self;
        let find = format!(
            "SELECT coalesce(array_agg(n), '{{}}') FROM (SELECT item.n \
             FROM unnest($1::text[]::{key_type}[]) WITH ORDINALITY AS item (id, n) \
             JOIN {table} AS target ON target.{key} = item.id"
        );
        let lock = async {
            let mut transaction = self.database.begin(SETTINGS).await?;
            let mut holds = vec![Some(Hold::Missing); items.len()];
            let mut rest: Vec<usize> = (0..items.len()).collect();
            let passes = [
                ("FOR NO KEY UPDATE OF target SKIP LOCKED", None),
                ("", Some(Hold::Waiting)),
            ];
            for (locking, hold) in passes {
                if rest.is_empty() {
                    break;
                }
                let found: Vec<i64> =
                    query_scalar(AssertSqlSafe(format!("{find} {locking}) AS found")))
                        .bind(rest.iter().map(|&i| items[i].as_str()).collect::<Vec<_>>())
                        .fetch_one(&mut *transaction)
                        .await?;
                for n in found {
                    holds[rest[n as usize - 1]] = hold.clone();
                }
                rest.retain(|&i| holds[i].is_some());
            }
            Ok(LockedRows {
                column: self,
                transaction,
                holds,
            })
        };
        self.database.within(LIMIT, lock).await
    }
}

impl LockedRows<'_> {
    /// Writes the counts, given in the order of the items, and returns the items that must wait.
    pub async fn write(mut self, counts: &[Count]) -> Result<Vec<(Id, Hold)>, LedgerError> {
        let mut held = Vec::new();
        let mut locked = Vec::new();
        for (count, hold) in counts.iter().zip(std::mem::take(&mut self.holds)) {
            match hold {
                None => locked.push(count),
                // A row that comes later starts at zero by itself.
                Some(Hold::Missing) if count.count == 0 => {}
                Some(hold) => held.push((count.item.clone(), hold)),
            }
        }
        let database = &self.column.database;
        let write = async {
            // One row that refuses its count must not hold up the others: halve until it is alone.
            let mut groups = vec![&locked[..]];
            let started = std::time::Instant::now();
            while let Some(group) = groups.pop().filter(|group| !group.is_empty()) {
                if started.elapsed() > LIMIT / 4 {
                    held.extend(
                        group
                            .iter()
                            .map(|count| (count.item.clone(), Hold::Waiting)),
                    );
                    continue;
                }
                match (self.update(group).await?, group) {
                    (None, _) => {}
                    (Some(hold), [count]) => held.push((count.item.clone(), hold)),
                    (Some(_), _) => groups.extend(group.chunks(group.len().div_ceil(2))),
                }
            }
            self.transaction.commit().await?;
            Ok(held)
        };
        database.within(LIMIT, write).await
    }

    /// Updates the rows that differ. If one of them refuses, updates none and says why.
    async fn update(&mut self, counts: &[&Count]) -> Result<Option<Hold>, LedgerError> {
        let CountColumn {
            table,
            key,
            key_type,
            count,
            ..
        } = self.column;
        let update = format!(
            "UPDATE {table} AS target SET {count} = item.count \
             FROM unnest($1::text[]::{key_type}[], $2::bigint[]) AS item (id, count) \
             WHERE target.{key} = item.id AND target.{count} IS DISTINCT FROM item.count"
        );
        let connection = &mut *self.transaction;
        raw_sql("SAVEPOINT counts")
            .execute(&mut *connection)
            .await?;
        let result = query(AssertSqlSafe(update))
            .bind(
                counts
                    .iter()
                    .map(|count| count.item.as_str())
                    .collect::<Vec<_>>(),
            )
            .bind(counts.iter().map(|count| count.count).collect::<Vec<_>>())
            .execute(&mut *connection)
            .await;
        let Err(error) = result else {
            return Ok(None);
        };
        let Some(hold) = refusal(&error) else {
            return Err(error.into());
        };
        raw_sql("ROLLBACK TO counts; RELEASE counts")
            .execute(connection)
            .await?;
        Ok(Some(hold))
    }
}

/// A value out of range, a constraint or a trigger's exception or wait is the fault of one row.
fn refusal(error: &sqlx::Error) -> Option<Hold> {
    let error = error.as_database_error()?;
    let code = error.code()?;
    if code == LOCK_NOT_AVAILABLE {
        return Some(Hold::Waiting);
    }
    (["22", "23", "P0"]
        .iter()
        .any(|class| code.starts_with(class)))
    .then(|| Hold::Unwritable(error.message().into()))
}
