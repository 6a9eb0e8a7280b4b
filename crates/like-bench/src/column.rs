//! The business column, `posts.like_count`: where a like must arrive before it counts.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;
use like_testkit::wait_for;
use sqlx::PgPool;

use crate::load::{History, ITEMS};
use crate::model::Model;
use crate::stock::Stock;

/// Enough of a load's last writes to cover all that can have been in flight together.
pub const LAST_WRITES: usize = 512;

pub struct Column<'a>(pub &'a PgPool);

impl Column<'_> {
    /// The same table for every system.
    pub fn table() -> String {
        format!(
            "CREATE TABLE posts (id bigint PRIMARY KEY, like_count bigint NOT NULL DEFAULT 0);
             INSERT INTO posts (id) SELECT generate_series(1, {ITEMS})"
        )
    }

    /// Writes the counts of `stock` directly.
    pub async fn fill(&self, stock: Stock) -> Result<()> {
        let (items, counts) = stock.as_arrays();
        sqlx::query(
            "UPDATE posts SET like_count = count FROM unnest($1, $2) AS stock (item, count)
             WHERE id = item",
        )
        .bind(items)
        .bind(counts)
        .execute(self.0)
        .await?;
        Ok(())
    }

    /// The sum of all counts, and the moment of which it is true.
    pub async fn total(&self) -> Result<(Instant, i64)> {
        let at = Instant::now();
        let total = sqlx::query_scalar("SELECT sum(like_count)::bigint FROM posts");
        Ok((at, total.fetch_one(self.0).await?))
    }

    /// Waits until the column has every like of the model, and says when it did.
    ///
    /// Summing the table takes CPU from the system that is catching up, so that starts only when
    /// the rows that were liked last are complete.
    pub async fn catch_up(&self, model: &Model, history: &History) -> Result<Instant> {
        let likes = history.exchanges.iter().rev().filter_map(|one| one.edge);
        let last: BTreeSet<u32> = likes.take(LAST_WRITES).map(|edge| edge.item).collect();
        let of_last: i64 = last.iter().map(|item| model.least(*item)).sum();
        let last: Vec<i64> = last.into_iter().map(i64::from).collect();
        let of_all = model.least_total();
        let probe = async || {
            let sum = "SELECT coalesce(sum(like_count), 0)::bigint FROM posts WHERE id = ANY($1)";
            let sum: i64 = sqlx::query_scalar(sum)
                .bind(&last)
                .fetch_one(self.0)
                .await?;
            if sum < of_last {
                return Ok(None);
            }
            let (at, total) = self.total().await?;
            Ok((total >= of_all).then_some(at))
        };
        let what = "the column to have every like";
        wait_for(what, || async { probe().await.transpose() }).await?
    }

    pub async fn check(&self, model: &Model) -> Result<()> {
        model.check_column(&self.counts().await?)
    }

    pub async fn counts(&self) -> Result<Vec<i64>> {
        let counts = sqlx::query_scalar("SELECT like_count FROM posts ORDER BY id");
        Ok(counts.fetch_all(self.0).await?)
    }
}
