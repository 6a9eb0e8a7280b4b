//! Finds out whether a column can be written, and what else our update would set off.

use like_events::Count;
use sqlx::{AssertSqlSafe, Row, postgres::PgRow, query};

use super::CountColumn;
use super::rows::{Timeouts, refusal};
use crate::{Result, RetryReason};

/// The trial write looks among this many rows for one that the application has not locked.
const TRIAL_ROWS: usize = 20;

#[derive(Debug, Default)]
pub struct ColumnCheck {
    /// Each reason why counts could not be written, or only slowly, with what to do.
    pub faults: Vec<String>,
    /// The triggers that our update fires.
    pub triggers: Vec<String>,
    /// A row was updated, and the update was rolled back.
    pub write_tried: bool,
}

impl CountColumn {
    pub async fn check(&self) -> Result<ColumnCheck> {
        let triggers = query(include_str!("triggers.sql"));
        let triggers = triggers.bind(&self.table).bind(&self.count);
        let mut check = ColumnCheck {
            faults: self.planning_faults().await?,
            triggers: first_column(&self.read(triggers).await?)?,
            write_tried: false,
        };
        if !check.faults.is_empty() {
            return Ok(check);
        }
        match self.try_write().await {
            Ok(None) => {}
            Ok(Some(plan)) => {
                check.write_tried = true;
                // The plan leaves out a trigger whose WHEN condition exempts the update.
                check.triggers.retain(|name| has_fired(&plan, name));
                if plan.first().is_some_and(|update| update.contains("rows=0")) {
                    let fault = "a trial write changed no row; look for a trigger or a rule that \
                                 skips the update";
                    check.faults.push(fault.into());
                }
            }
            Err(error) if error.code().is_some() => {
                check.faults.push(format!("a trial write failed: {error}"));
            }
            Err(error) => return Err(error),
        }
        Ok(check)
    }

    async fn planning_faults(&self) -> Result<Vec<String>> {
        let (table, key, count) = (&self.table, &self.key, &self.count);
        let facts = query(include_str!("writable.sql")).bind(table).bind(key);
        let (writable, indexed): (bool, bool) = self.read_one(facts).await?;
        let mut faults = Vec::new();
        if !writable {
            faults.push("its database is read-only; point database_url at the primary".into());
        }
        // Planning an update checks the privileges even if the table is empty, and runs nothing.
        let plan = query(AssertSqlSafe(format!(
            "EXPLAIN UPDATE {table} SET {count} = 0 \
             WHERE {key} {} (SELECT NULL::{}) AND {count} IS DISTINCT FROM 0",
            self.key_operator("="),
            self.id_type
        )));
        match self.read(plan).await.and_then(|plan| first_column(&plan)) {
            Ok(plan) if indexed && plan.iter().any(|line| line.contains("Index Cond")) => {}
            Ok(_) => faults.push(format!(
                "no index finds a row by {key}, so every update reads the whole table; run CREATE \
                 INDEX CONCURRENTLY ON {table} ({key})"
            )),
            Err(error) => faults.push(match error.code() {
                _ if error.is_permission_denied() => format!(
                    "this role may not write it; run GRANT SELECT ({key}, {count}), UPDATE \
                     ({count}) ON {table} TO the role"
                ),
                Some(_) => format!("it cannot be updated ({error}); name an ordinary column"),
                None => return Err(error),
            }),
        }
        Ok(faults)
    }

    /// Changes one row's count by one as the sink would, and rolls that back. Returns the lines of
    /// the executed plan, or `None` if the table has no free row.
    async fn try_write(&self) -> Result<Option<Vec<String>>> {
        let rows = self.rows_after(None, TRIAL_ROWS).await?;
        let explain = format!(
            "EXPLAIN (ANALYZE, COSTS OFF, TIMING OFF) {} RETURNING 1",
            self.update_statement()
        );
        for (item, count) in rows.ids.into_iter().zip(rows.counts) {
            let count = [Count {
                item,
                count: if count >= 1.0 { count as i64 - 1 } else { 1 },
                version: 0,
            }];
            let mut row = self.lock(&count, Timeouts::SlowRow).await?;
            let is_free = !row.is_empty();
            let plan = row.run(explain.clone()).await;
            row.roll_back().await?;
            match plan {
                Ok(plan) if is_free => return first_column(&plan).map(Some),
                Err(error) if refusal(&error) != Some(RetryReason::Waiting) => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }
}

fn first_column(rows: &[PgRow]) -> Result<Vec<String>> {
    rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

/// A plan has lines such as `Trigger touch: calls=1` and `Trigger touch on posts_1: calls=1`.
fn has_fired(plan: &[String], trigger: &str) -> bool {
    let start = format!("Trigger {trigger}");
    let mut ends = plan.iter().filter_map(|line| line.strip_prefix(&start));
    ends.any(|end| end.starts_with([':', ' ']))
}
