//! How much room the product takes in Redis and in Postgres.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use like_testkit::{Installation, Redis};

use crate::system::status;

/// A figure from Redis's `INFO memory`, in bytes.
pub async fn redis_memory(redis: &Redis, field: &str) -> Result<u64> {
    let info: redis::InfoDict = redis.command(&["INFO", "memory"]).await?;
    info.get(field).context("Redis hides its memory")
}

/// A key of the first partition's epoch, such as its `outbox`.
pub async fn key(site: &Installation, name: &str) -> Result<String> {
    let epoch = status(&site.api(0)).await?.partitions[0].epoch;
    let epoch = epoch.context("the partition has no epoch")?;
    Ok(format!("{}:{{0}}:{epoch}:{name}", site.namespace))
}

/// The bytes of each of the ledger's tables and indexes.
pub struct Relations(BTreeMap<String, i64>);

impl Relations {
    pub async fn of(site: &Installation) -> Result<Self> {
        let sizes = sqlx::query_as(
            "SELECT relname::text, pg_table_size(oid) FROM pg_class
             WHERE relnamespace = $1::regnamespace AND relkind IN ('r', 'i')",
        );
        let sizes = sizes.bind(&site.namespace).fetch_all(&site.database);
        Ok(Self(sizes.await?.into_iter().collect()))
    }

    /// What they have grown by.
    pub fn since(mut self, earlier: &Self) -> Self {
        for (name, bytes) in &mut self.0 {
            *bytes -= earlier.0.get(name).unwrap_or(&0);
        }
        self
    }

    /// The bytes for each of `count`: in all, and of each relation with a hundredth of them or more.
    pub fn for_each(&self, count: i64) -> [String; 2] {
        let share = |bytes: i64| format!("{:.1}", bytes as f64 / count as f64);
        let whole = self.0.values().sum();
        let large = self.0.iter().filter(|(_, bytes)| **bytes * 100 >= whole);
        let parts = large.map(|(name, bytes)| format!("{name} {}", share(*bytes)));
        [share(whole), parts.collect::<Vec<_>>().join(", ")]
    }
}

/// The bytes of WAL that Postgres has written so far.
pub async fn wal(site: &Installation) -> Result<i64> {
    let written = site.number("pg_current_wal_insert_lsn() - '0/0'").await;
    written.context("Postgres hides its WAL")
}
