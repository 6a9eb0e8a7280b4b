//! What keeps the ledger's side tables bounded.

use sqlx::{query, query_scalar};

use crate::{
    Ledger, LedgerError,
    database::{BULK, PROMPT},
    rankings,
    sinks::try_lock,
};

/// Postgres gives up before we do, so that no statement runs on after its batch has been abandoned.
const LIMITS: &str = "SET LOCAL statement_timeout = '10s'; SET LOCAL lock_timeout = '5s'";
/// A mark names many items, so it counts as this many rows.
const ROWS_PER_MARK: i64 = 50;
const SET_ASIDE_KEPT: i64 = 1000;
const SET_ASIDE_BYTES: usize = 64 << 10;

impl Ledger {
    /// Merges the marks of stalled sinks by item, and drops the rows that have had their time.
    /// It takes up to `limit` rows from each table, and returns true if there is more.
    pub async fn tidy(&self, limit: i64) -> Result<bool, LedgerError> {
        let tidy = async {
            let settings = format!("{}; {LIMITS}", self.settings);
            let mut transaction = self.database.begin(&settings).await?;
            let stalled = "SELECT id FROM sinks WHERE now() - interval '10 s' > \
                           (SELECT at FROM marks WHERE sink = sinks.id ORDER BY id LIMIT 1)";
            let stalled: Vec<i32> = query_scalar(stalled).fetch_all(&mut *transaction).await?;
            let mut rows = 0;
            for sink in stalled {
                if try_lock(&mut transaction, sink).await? {
                    let merge = query(include_str!("merge_marks.sql")).bind(sink);
                    let merge = merge.bind((limit / ROWS_PER_MARK).max(1));
                    rows += merge.execute(&mut *transaction).await?.rows_affected();
                }
            }
            let expired = [
                include_str!("expire_touches.sql"),
                include_str!("expire_keys.sql"),
                include_str!("expire_jobs.sql"),
                include_str!("expire_imports.sql"),
                include_str!("expire_cap_checks.sql"),
            ];
            for expire in expired {
                let expired = query(expire).bind(limit).execute(&mut *transaction).await?;
                // Under steady writes there is always a little more.
                rows += expired.rows_affected() / limit as u64;
            }
            rows += rankings::expire(&mut transaction, limit).await? / limit as u64;
            transaction.commit().await?;
            Ok(rows > 0)
        };
        self.database.within(BULK, tidy).await
    }

    /// Frees the locks that a stalled or vanished process holds. Returns how many sessions it ended.
    pub async fn end_stalled_sessions(&self) -> Result<u64, LedgerError> {
        let end = query(include_str!("end_stalled.sql"));
        let end = self.alone(async |to| end.execute(to).await);
        Ok(self.database.within(PROMPT, end).await?.rows_affected())
    }

    /// Keeps the start of a message that cannot be applied, for the operator to look at.
    pub async fn set_aside(&self, body: &[u8], reason: &str) -> Result<(), LedgerError> {
        let insert = "WITH new AS (INSERT INTO set_aside (reason, body) VALUES ($1, $2) \
                      RETURNING id) DELETE FROM set_aside WHERE id <= (SELECT id - $3 FROM new)";
        let body = &body[..body.len().min(SET_ASIDE_BYTES)];
        let insert = query(insert).bind(reason).bind(body).bind(SET_ASIDE_KEPT);
        let insert = self.alone(async |to| insert.execute(to).await.map(drop));
        self.database.within(PROMPT, insert).await
    }
}
