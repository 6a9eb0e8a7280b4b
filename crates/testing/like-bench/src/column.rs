//! The business column, `posts.like_count`: where a like must arrive before it counts.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::Result;
use like_testkit::wait_for;
use sqlx::PgPool;

use crate::load::{History, ITEMS, Ids};
use crate::model::Model;
use crate::stock::Stock;

/// Enough of a load's last writes to cover all that can have been in flight together.
pub const LAST_WRITES: usize = 512;

pub struct Column<'a>(pub &'a PgPool);

impl Column<'_> {
    /// The same table for every system.
    pub fn table() -> String {
        Self::table_of(Ids::Int, ITEMS)
    }

    pub fn table_of(ids: Ids, posts: u32) -> String {
        format!(
            "{};
             CREATE TABLE posts (id {} PRIMARY KEY, like_count bigint NOT NULL DEFAULT 0);
             INSERT INTO posts (id) SELECT id_of(generate_series(1, {posts}))",
            ids.sql_function(),
            ids.sql_type()
        )
    }

    /// Writes the counts of `stock` directly.
    pub async fn fill(&self, stock: Stock) -> Result<()> {
        let (items, counts) = stock.as_arrays();
        sqlx::query(
            "UPDATE posts SET like_count = count FROM unnest($1, $2) AS stock (item, count)
             WHERE id = id_of(item)",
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

    /// Waits until the column has every write of the model, and says when it did.
    ///
    /// Summing the table takes CPU from the system that is catching up, so that starts only when
    /// the rows that were written last are complete.
    pub async fn catch_up(&self, model: &Model, history: &History) -> Result<Instant> {
        let writes = history.writes().rev().take(LAST_WRITES);
        let last: BTreeSet<u32> = writes.map(|(edge, _)| edge.item).collect();
        let (of_last, of_all) = (model.sum(last.iter().copied()), model.total());
        let last: Vec<i64> = last.into_iter().map(i64::from).collect();
        let probe = async || {
            let sum = "SELECT coalesce(sum(like_count), 0)::bigint FROM posts
                       WHERE id = ANY(ARRAY(SELECT id_of(unnest($1))))";
            let sum: i64 = sqlx::query_scalar(sum)
                .bind(&last)
                .fetch_one(self.0)
                .await?;
            if !of_last.contains(&sum) {
                return Ok(None);
            }
            let (at, total) = self.total().await?;
            Ok(of_all.contains(&total).then_some(at))
        };
        let what = "the column to have every write";
        wait_for(what, || async { probe().await.transpose() }).await?
    }

    pub async fn check(&self, model: &Model) -> Result<()> {
        model.check_column(&self.counts().await?)
    }

    pub async fn counts(&self) -> Result<Vec<i64>> {
        let counts = "SELECT like_count FROM generate_series(1, $1) AS item
                      JOIN posts ON id = id_of(item) ORDER BY item";
        let counts = sqlx::query_scalar(counts).bind(i64::from(ITEMS));
        Ok(counts.fetch_all(self.0).await?)
    }
}
