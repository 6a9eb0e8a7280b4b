//! How much room the product takes in Redis and in Postgres.

use anyhow::{Context, Result};
use like_testkit::{Installation, Redis};
use like_wire::Status;

/// A figure from Redis's `INFO memory`, in bytes.
pub async fn redis_memory(redis: &Redis, field: &str) -> Result<u64> {
    let info: redis::InfoDict = redis.command(&["INFO", "memory"]).await?;
    info.get(field).context("Redis hides its memory")
}

pub async fn status(site: &Installation) -> Result<Status> {
    Ok(serde_json::from_value(site.api(0).status().await)?)
}

/// The key of the first partition's outbox.
pub async fn outbox(site: &Installation) -> Result<String> {
    let epoch = status(site).await?.partitions[0].epoch;
    let epoch = epoch.context("the partition has no epoch")?;
    Ok(format!("{}:{{0}}:{epoch}:outbox", site.namespace))
}

/// The bytes of the ledger's tables and indexes, largest first, each with its name. Those under a
/// hundredth of the whole are added up as "others".
pub async fn ledger(site: &Installation) -> Result<Vec<(String, i64)>> {
    let sizes = sqlx::query_as(
        "SELECT CASE WHEN bytes * 100 < whole THEN 'others' ELSE name END, sum(bytes)::bigint
         FROM (
             SELECT relname::text AS name, pg_table_size(oid) AS bytes,
                    sum(pg_table_size(oid)) OVER () AS whole
             FROM pg_class WHERE relnamespace = $1::regnamespace AND relkind IN ('r', 'i')
         ) AS relation
         GROUP BY 1 ORDER BY 2 DESC",
    );
    let sizes = sizes.bind(&site.namespace);
    Ok(sizes.fetch_all(&site.database).await?)
}

/// The sum of the [`ledger`]'s sizes and then each of them, divided by `count`.
pub fn for_each(sizes: &[(String, i64)], count: i64) -> [String; 2] {
    let share = |bytes: i64| format!("{:.1}", bytes as f64 / count as f64);
    let part = |(name, bytes): &(String, i64)| format!("{name} {}", share(*bytes));
    let parts: Vec<String> = sizes.iter().map(part).collect();
    let whole = sizes.iter().map(|(_, bytes)| bytes).sum();
    [share(whole), parts.join(", ")]
}

/// The bytes of WAL that Postgres has written so far.
pub async fn wal(site: &Installation) -> Result<i64> {
    let written = site.number("pg_current_wal_insert_lsn() - '0/0'").await;
    written.context("Postgres hides its WAL")
}
