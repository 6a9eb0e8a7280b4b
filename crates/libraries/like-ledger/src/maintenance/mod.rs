//! Background work that keeps the ledger's side tables bounded.

mod zero_counts;

use sqlx::{query, query_scalar};

use crate::{
    Pool, Result, buckets,
    database::{BULK, SHORT},
    sinks,
};

/// Postgres gives up before we do, so that no statement runs on after its batch has been abandoned.
const LIMITS: &str = "SET LOCAL statement_timeout = '10s'; SET LOCAL lock_timeout = '5s'";
/// A batch of dirty items names many items, so it counts as this many rows.
const ROWS_PER_BATCH: i64 = 50;

/// Deletes expired rows, and ends stalled sessions.
#[derive(Clone)]
pub struct Maintenance(pub(crate) Pool);

impl Maintenance {
    /// Deduplicates the dirty items of stalled sinks, and deletes expired rows. It takes up to `limit`
    /// rows from each table, and returns true if there is more to do.
    pub async fn clean_up(&self, limit: i64) -> Result<bool> {
        let clean_up = async {
            let mut tx = self.0.begin(LIMITS).await?;
            let stalled = query_scalar(include_str!("stalled_sinks.sql"));
            let mut has_more = false;
            for sink in stalled.fetch_all(tx.sql()).await? {
                if sinks::try_lock(&mut tx, sink).await? {
                    let merge = query(include_str!("merge_dirty_items.sql")).bind(sink);
                    let merge = merge.bind((limit / ROWS_PER_BATCH).max(1));
                    has_more |= merge.execute(tx.sql()).await?.rows_affected() > 0;
                }
            }
            let (spans, ages) = buckets::retention();
            let buckets = query(include_str!("expire_buckets.sql"));
            for expire in [
                query(include_str!("expire_touches.sql")),
                query(include_str!("expire_keys.sql")),
                query(include_str!("expire_jobs.sql")),
                query(include_str!("expire_imports.sql")),
                query(include_str!("expire_cap_checks.sql")),
                buckets.bind(spans).bind(ages),
            ] {
                let expired = expire.bind(limit).execute(tx.sql()).await?;
                // Under steady writes a few rows are always due, so only a full batch counts.
                has_more |= expired.rows_affected() >= limit as u64;
            }
            tx.commit().await.map(|()| has_more)
        };
        self.0.within(BULK, clean_up).await
    }

    /// Deletes about `limit` dirty items that no sink will use. Returns true if there may be more.
    pub async fn drop_unneeded_dirty_items(&self, limit: i64) -> Result<bool> {
        let delete = self.0.in_transaction(async |tx| {
            let released = query(include_str!("drop_dirty_items.sql")).bind(limit);
            let released = released.execute(tx.sql()).await?.rows_affected();
            Ok(released + sinks::forget_missing(tx, None, limit).await? >= limit as u64)
        });
        delete.await
    }

    /// Frees the locks that a stalled or vanished process holds. Returns how many sessions it ended.
    pub async fn end_stalled_sessions(&self) -> Result<u64> {
        let end = self.0.run(query(include_str!("end_stalled.sql")));
        Ok(self.0.within(SHORT, end).await?.len() as u64)
    }

    /// Takes the next step of the weekly scan for counts that have stayed at zero, if one is due.
    pub async fn expire_zero_counts(&self) -> Result<()> {
        self.0.in_transaction(zero_counts::step).await
    }
}
