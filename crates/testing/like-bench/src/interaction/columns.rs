//! An interaction's business columns: where a write must arrive before it counts.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use like_testkit::wait_for;
use sqlx::{AssertSqlSafe, PgPool};

use super::{Interaction, Model};
use crate::column::LAST_WRITES;
use crate::load::{History, ITEMS};

/// Items, each with a count for each of the interaction's actions.
pub type Rows = Vec<(i64, Vec<i64>)>;

pub struct Columns<'a> {
    pub database: &'a PgPool,
    pub interaction: Interaction,
}

impl Columns<'_> {
    pub fn table(interaction: Interaction) -> String {
        let column = |action| format!(", {action}_count bigint NOT NULL DEFAULT 0");
        let columns: String = interaction.actions().iter().map(column).collect();
        format!(
            "CREATE TABLE posts (id bigint PRIMARY KEY{columns});
             INSERT INTO posts (id) SELECT generate_series(1, {ITEMS})"
        )
    }

    /// The rows that the load wrote last.
    async fn last(&self, history: &History) -> Result<Rows> {
        let edges = history.exchanges.iter().rev().filter_map(|one| one.edge);
        let items = edges.take(LAST_WRITES).map(|edge| i64::from(edge.item));
        let items: BTreeSet<i64> = items.collect();
        Ok(self.read(Some(items.into_iter().collect())).await?.1)
    }

    /// Some rows or all, and the moment of which they are true.
    async fn read(&self, only: Option<Vec<i64>>) -> Result<(Instant, Rows)> {
        let column = |action| format!("{action}_count");
        let columns: Vec<String> = self.interaction.actions().iter().map(column).collect();
        let query = format!(
            "SELECT id, ARRAY[{}] FROM posts{}",
            columns.join(", "),
            only.as_ref().map_or("", |_| " WHERE id = ANY($1)")
        );
        let mut query = sqlx::query_as(AssertSqlSafe(query));
        if let Some(items) = only {
            query = query.bind(items);
        }
        Ok((Instant::now(), query.fetch_all(self.database).await?))
    }

    /// Waits until every row has the model's counts, and says when they did.
    ///
    /// A switch leaves the sum of the counts as it was, so rows are compared one by one. As with
    /// likes, the whole table is read only once the rows that were written last are complete.
    pub async fn catch_up(&self, model: &Model, history: &History) -> Result<Instant> {
        let probe = async || {
            if model.check_rows(&self.last(history).await?).is_err() {
                return Ok(None);
            }
            let (at, rows) = self.read(None).await?;
            ensure!(rows.len() == ITEMS as usize, "the table has lost rows");
            Ok(model.check_rows(&rows).is_ok().then_some(at))
        };
        let what = "the columns to have every write";
        let waited = wait_for(what, || async { probe().await.transpose() }).await;
        if waited.is_err() {
            model.check_rows(&self.read(None).await?.1)?;
        }
        waited?
    }
}
