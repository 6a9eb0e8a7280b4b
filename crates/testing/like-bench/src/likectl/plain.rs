//! What a site with a plain likes table runs in place of each command. Each returns how many rows
//! it found or changed.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use futures_util::TryStreamExt;
use like_testkit::Installation;
use sqlx::AssertSqlSafe;

use super::dump::copy_in;

/// The likes have the indexes that the ledger has: their key, and one for each list.
pub const TABLES: &str = "
    CREATE TABLE plain_posts (LIKE posts INCLUDING ALL);
    INSERT INTO plain_posts SELECT * FROM posts;
    CREATE TABLE likes (
        post_id bigint, user_id bigint, at timestamptz NOT NULL, PRIMARY KEY (post_id, user_id));
    CREATE INDEX ON likes (post_id, at);
    CREATE INDEX ON likes (user_id, at);
    CREATE TABLE suspended_likes (LIKE likes);
    CREATE UNLOGGED TABLE source (LIKE likes)";

const MISCOUNTED: &str = "
    SELECT id, coalesce(count, 0) AS count FROM plain_posts
    LEFT JOIN (SELECT post_id AS id, count(*) FROM likes GROUP BY 1) AS counted USING (id)
    WHERE like_count <> coalesce(count, 0)";

pub struct Plain<'a>(pub &'a Installation);

impl Plain<'_> {
    async fn count(&self, rows: &str) -> Result<usize> {
        let count = format!("SELECT count(*) FROM ({rows}) AS found");
        Ok(self.0.number(&count).await.context("no count")? as usize)
    }

    /// `COPY`, and a recount.
    pub async fn import(&self, file: &Path) -> Result<usize> {
        copy_in(self.0, file, "likes").await?;
        self.repair().await
    }

    pub async fn verify(&self) -> Result<usize> {
        self.count(MISCOUNTED).await
    }

    pub async fn repair(&self) -> Result<usize> {
        let update = sqlx::query(AssertSqlSafe(format!(
            "UPDATE plain_posts SET like_count = count FROM ({MISCOUNTED}) AS wrong
             WHERE plain_posts.id = wrong.id"
        )));
        Ok(update.execute(&self.0.database).await?.rows_affected() as usize)
    }

    pub async fn diff(&self, file: &Path) -> Result<usize> {
        copy_in(self.0, file, "source").await?;
        self.0.sql("ANALYZE source").await;
        let unmatched = "SELECT FROM likes FULL JOIN source USING (post_id, user_id)
                         WHERE likes.at IS NULL OR source.at IS NULL";
        self.count(unmatched).await
    }

    pub async fn export(&self, file: &Path) -> Result<usize> {
        let mut connection = self.0.database.acquire().await?;
        let copy = connection.copy_out_raw("COPY likes TO STDOUT (FORMAT csv)");
        let (mut rows, mut count) = (copy.await?, 0);
        let mut file = std::io::BufWriter::new(File::create(file)?);
        // Postgres sends a message for each row.
        while let Some(row) = rows.try_next().await? {
            file.write_all(&row)?;
            count += 1;
        }
        file.flush()?;
        Ok(count)
    }

    /// Takes the likes whose `column` is among `ids` out of one table, puts them into another if
    /// there is one, and corrects the counts.
    pub async fn shift(
        &self,
        column: &str,
        ids: &[u32],
        from: &str,
        to: Option<&str>,
    ) -> Result<usize> {
        let keep = |to| format!("kept AS (INSERT INTO {to} SELECT * FROM taken),");
        let sign = if to == Some("likes") { '+' } else { '-' };
        let shift = sqlx::query_scalar(AssertSqlSafe(format!(
            "WITH taken AS (DELETE FROM {from} WHERE {column} = ANY($1) RETURNING *), {}
             counted AS (
                 UPDATE plain_posts SET like_count = like_count {sign} count
                 FROM (SELECT post_id, count(*) FROM taken GROUP BY 1) AS change
                 WHERE id = post_id)
             SELECT count(*) FROM taken",
            to.map(keep).unwrap_or_default()
        )));
        let ids: Vec<i64> = ids.iter().copied().map(i64::from).collect();
        let shifted: i64 = shift.bind(ids).fetch_one(&self.0.database).await?;
        Ok(shifted as usize)
    }
}
