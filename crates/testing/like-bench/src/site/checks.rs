//! Checks a site's replies, business column and ledger against its model.

use std::collections::BTreeSet;
use std::time::Instant;

use anyhow::{Result, ensure};
use like_testkit::{PATIENCE, wait_for};
use sqlx::{AssertSqlSafe, query_scalar};

use super::{Action, Site, System};
use crate::input::{Request, Route};
use crate::load::{History, OnRefusal};

/// Enough of a load's last writes to cover all that can have been in flight together.
const LAST_WRITES: usize = 512;

impl Site {
    /// Sends each request until it is accepted, and checks every reply.
    pub async fn send_each(
        &mut self,
        requests: Vec<Request>,
        connections: usize,
    ) -> Result<History> {
        let count = requests.len();
        let mut load = self.load(connections.min(count), PATIENCE * 10);
        load.on_refusal = OnRefusal::Retry;
        load.sample_every = 1;
        let history = load.start(Box::new(requests.into_iter())).await?;
        ensure!(history.samples.len() == count, "the system is too slow");
        self.model.record(&history);
        self.model.check_replies(&history)?;
        Ok(history)
    }

    /// Checks a load's sampled replies, and then the column.
    pub async fn check(&mut self, history: &History) -> Result<()> {
        self.model.record(history);
        self.model.check_replies(history)?;
        self.settle().await
    }

    /// Waits until the system is at rest, and checks every row of the column.
    pub async fn settle(&mut self) -> Result<()> {
        // A write that stayed in doubt could hide the loss of another, so it is sent again.
        let route = |active| if active { Route::Like } else { Route::Unlike };
        let again = |(edge, active)| Request::new(route(active), [edge]);
        let in_doubt = self.model.in_doubt().map(again).collect();
        self.send_each(in_doubt, 64).await?;
        self.model.commit();
        if self.system == System::Product {
            self.api().settle().await;
        }
        self.check_column("posts").await
    }

    pub async fn check_column(&self, table: &str) -> Result<()> {
        let counts = self.counts(table, "like_count").await?;
        self.model.check_column(&counts)?;
        if self.layout.action == Action::Vote {
            let votes = self.counts(table, "like_count + dislike_count").await?;
            ensure!(votes == self.model.votes[1..], "the dislikes are wrong");
        }
        Ok(())
    }

    /// Settles, and also checks the number of edges in the product's ledger.
    pub async fn check_ledger(&mut self) -> Result<()> {
        self.settle().await?;
        let edges = self.app.ledger_rows("edges", "true").await;
        let total = self.model.sum(self.model.items());
        ensure!(total.contains(&edges), "{edges} edges, not {total:?}");
        Ok(())
    }

    /// A count for each item in order. A row that the layout has and the table lacks gives -1.
    async fn counts(&self, table: &str, count: &str) -> Result<Vec<i64>> {
        let (posts, items) = (self.layout.posts, self.model.items().count());
        let counts = query_scalar(AssertSqlSafe(format!(
            "SELECT coalesce({count}, -(item <= {posts})::integer)
             FROM generate_series(1, {items}) AS item LEFT JOIN {table} ON id = id_of(item)
             ORDER BY item"
        )));
        Ok(counts.fetch_all(&self.app.database).await?)
    }

    /// The sum of the counts that meet a condition, and the moment at which it was true.
    async fn sum(&self, condition: &str) -> (Instant, i64) {
        let sum = format!("SELECT sum(like_count) FROM posts WHERE {condition}");
        (Instant::now(), self.app.number(&sum).await.unwrap_or(0))
    }

    /// Records a load that has just ended, and returns when the column had all of its writes.
    ///
    /// Reading the whole table takes CPU from a system that is catching up, so that starts only
    /// when the rows that were written last are complete.
    pub async fn wait_for_column(&mut self, history: &History) -> Result<Instant> {
        if history.writes().next().is_none() {
            return Ok(history.ended());
        }
        // This comes first, so that a column that is complete is not charged for the model's work.
        let (first_look, first_total) = self.sum("true").await;
        self.model.record(history);
        // Votes move counts both ways, so their sum proves nothing.
        let sum_suffices = self.layout.action != Action::Vote;
        let total = self.model.sum(self.model.items());
        if sum_suffices && total.contains(&first_total) {
            return Ok(first_look);
        }
        let last = history.writes().rev().take(LAST_WRITES);
        let last = Vec::from_iter(BTreeSet::from_iter(last.map(|(edge, ..)| edge.item)));
        let is_last = format!("id = ANY(ARRAY(SELECT id_of(unnest(ARRAY{last:?}))))");
        let (site, of_last) = (&*self, self.model.sum(last));
        let complete = || async {
            of_last
                .contains(&site.sum(&is_last).await.1)
                .then_some(())?;
            let (at, sum) = site.sum("true").await;
            total.contains(&sum).then_some(())?;
            (sum_suffices || site.check_column("posts").await.is_ok()).then_some(at)
        };
        wait_for("the column to have every write", complete).await
    }
}
