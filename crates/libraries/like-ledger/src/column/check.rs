//! Finds out whether a column can be written, and what else our update would set off.

use like_events::Count;
use sqlx::{AssertSqlSafe, Row, query_as, query_scalar};

use super::{
    CountColumn,
    read::read_settings,
    rows::{Timeouts, refusal},
};
use crate::{Hold, Ledger, LedgerError, prepare::MIGRATIONS};

const NO_PRIVILEGE: &str = "42501";
/// How many of the first rows are tried for one that the application does not hold.
const TRIAL_ROWS: usize = 20;

#[derive(Debug, Default)]
pub struct Fitness {
    /// Each reason why counts could not be written, or only slowly, with what to do.
    pub faults: Vec<String>,
    /// The triggers that our update fires.
    pub triggers: Vec<String>,
    /// A row was updated, and the update was rolled back.
    pub write_tried: bool,
}

/// The role's search path has the ledger's schema before another.
#[derive(Debug)]
pub struct HiddenTables {
    pub role: String,
    /// The application's tables that have the name of one of ours.
    pub tables: Vec<String>,
}

impl CountColumn {
    pub async fn fitness(&self) -> Result<Fitness, LedgerError> {
        let triggers = query_scalar(include_str!("triggers.sql"));
        let triggers = triggers.bind(&self.table).bind(&self.count);
        let triggers = async |to: &mut _| triggers.fetch_all(to).await;
        let mut fitness = Fitness {
            faults: self.planning_faults().await?,
            triggers: self.database.alone(&read_settings(), triggers).await?,
            write_tried: false,
        };
        if !fitness.faults.is_empty() {
            return Ok(fitness);
        }
        match self.try_write().await {
            Ok(None) => {}
            Ok(Some(plan)) => {
                fitness.write_tried = true;
                // The plan leaves out a trigger whose WHEN condition exempts the update.
                fitness.triggers.retain(|name| has_fired(&plan, name));
                if plan.first().is_some_and(|update| update.contains("rows=0")) {
                    let fault = "a trial write changed no row; look for a trigger or a rule that \
                                 skips the update";
                    fitness.faults.push(fault.into());
                }
            }
            Err(error) if error.code().is_some() => {
                fitness
                    .faults
                    .push(format!("a trial write failed: {error}"));
            }
            Err(error) => return Err(error),
        }
        Ok(fitness)
    }

    async fn planning_faults(&self) -> Result<Vec<String>, LedgerError> {
        let (table, key, count) = (&self.table, &self.key, &self.count);
        let settings = read_settings();
        let facts = query_as(include_str!("fitness.sql")).bind(table).bind(key);
        let facts = async |to: &mut _| facts.fetch_one(to).await;
        let (writable, indexed): (bool, bool) = self.database.alone(&settings, facts).await?;
        let mut faults = Vec::new();
        if !writable {
            faults.push("its database is read-only; point database_url at the primary".into());
        }
        // Planning an update checks the privileges even if the table is empty, and runs nothing.
        let plan = query_scalar(AssertSqlSafe(format!(
            "EXPLAIN UPDATE {table} SET {count} = 0 \
             WHERE {key} {} (SELECT NULL::{}) AND {count} IS DISTINCT FROM 0",
            self.key_operator("="),
            self.id_type
        )));
        let plan = async |to: &mut _| plan.fetch_all(to).await;
        let plan: Result<Vec<String>, _> = self.database.alone(&settings, plan).await;
        match plan {
            Ok(plan) if indexed && plan.iter().any(|line| line.contains("Index Cond")) => {}
            Ok(_) => faults.push(format!(
                "no index finds a row by {key}, so every update reads the whole table; run CREATE \
                 INDEX CONCURRENTLY ON {table} ({key})"
            )),
            Err(error) => faults.push(match error.code().as_deref() {
                Some(NO_PRIVILEGE) => format!(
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
    async fn try_write(&self) -> Result<Option<Vec<String>>, LedgerError> {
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
                Ok(plan) if is_free => {
                    let lines = plan.iter().map(|line| line.try_get::<String, _>(0));
                    return Ok(Some(lines.collect::<Result<_, _>>()?));
                }
                Err(error) if refusal(&error) != Some(Hold::Waiting) => return Err(error),
                _ => {}
            }
        }
        Ok(None)
    }
}

/// A plan has lines such as `Trigger touch: calls=1` and `Trigger touch on posts_1: calls=1`.
fn has_fired(plan: &[String], trigger: &str) -> bool {
    let start = format!("Trigger {trigger}");
    let mut ends = plan.iter().filter_map(|line| line.strip_prefix(&start));
    ends.any(|end| end.starts_with([':', ' ']))
}

impl Ledger {
    /// What the ledger's schema hides, or will hide, from an application that uses our role.
    pub async fn hidden_tables(&self) -> Result<Option<HiddenTables>, LedgerError> {
        let lines = MIGRATIONS.iter().flat_map(|migration| migration.lines());
        let created = lines.filter_map(|line| {
            let rest = (line.strip_prefix("CREATE TABLE ")).or(line.strip_prefix("CREATE VIEW "));
            rest?.split([' ', '(']).next()
        });
        let ours: Vec<&str> = created.chain(["migrations"]).collect();
        let find = query_as(include_str!("hidden_tables.sql"));
        let find = find.bind(&*self.schema).bind(ours);
        let find = async |to: &mut _| find.fetch_optional(to).await;
        let found: Option<(String, Vec<String>)> = self.database.alone("", find).await?;
        Ok(found.map(|(role, tables)| HiddenTables { role, tables }))
    }
}
