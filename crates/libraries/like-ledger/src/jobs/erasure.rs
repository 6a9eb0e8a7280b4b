//! Deletes the rows that still name users or items after their edges have been removed.

use sqlx::{Row, query};

use super::{Job, JobStore, run_batch};
use crate::{
    Result, SinkSpec,
    partitions::lock_partitions,
    values::{column, texts},
};

impl JobStore {
    /// One of these sinks that has not yet been sent a change from before the job's stage began.
    pub async fn lagging_sink<'a>(
        &self,
        job: &Job,
        specs: &'a [SinkSpec],
    ) -> Result<Option<&'a SinkSpec>> {
        let find = (query(include_str!("lagging_sink.sql")).bind(job.id))
            .bind(column(specs, |spec| spec.action.number()))
            .bind(column(specs, |spec| spec.target.as_str()));
        let found: Option<(i64,)> = self.0.fetch_all(find).await?.pop();
        Ok(found.and_then(|(index,)| specs.get(index as usize - 1)))
    }

    /// Deletes some records of who has unliked or viewed the job's items. True if more may be left.
    pub async fn purge_item_history(&self, job: &Job, limit: usize) -> Result<bool> {
        let purge = query(include_str!("purge_item_history.sql")).bind(texts(&job.ids));
        let purge = purge.bind(job.item_kind()).bind(limit as i64);
        Ok(run_batch(&self.0, purge).await?.try_get(0)?)
    }

    /// Deletes the rows that name the job's users and that no write removes.
    pub async fn purge_users(&self, job: &Job) -> Result<()> {
        let purge = self.0.in_durable_transaction(async |tx| {
            lock_partitions(tx).await?;
            // These are two statements so that the second sees the dirty items that a sink or the
            // clean-up has deferred in the meantime.
            for sql in [
                include_str!("purge_dirty_users.sql"),
                include_str!("purge_users.sql"),
            ] {
                let purge = query(sql).bind(texts(&job.ids)).bind(job.item_kind());
                purge.execute(tx.sql()).await?;
            }
            Ok(())
        });
        purge.await
    }
}
