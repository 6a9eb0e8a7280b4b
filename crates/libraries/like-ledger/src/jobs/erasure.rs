//! Removes what still names users or items once their edges have gone through the write path.

use sqlx::{query, query_scalar};

use crate::{Job, Ledger, LedgerError, SinkSpec, apply::lock_partitions, ids::texts};

impl Ledger {
    /// One of these sinks that has yet to be sent a change from before the job's stage began.
    pub async fn sink_behind<'a>(
        &self,
        job: &Job,
        specs: &'a [SinkSpec],
    ) -> Result<Option<&'a SinkSpec>, LedgerError> {
        let actions: Vec<_> = specs.iter().map(|spec| spec.action.number()).collect();
        let targets: Vec<_> = specs.iter().map(|spec| spec.target.as_str()).collect();
        let find = query_scalar(include_str!("sink_behind.sql")).bind(job.id);
        let find = find.bind(actions).bind(targets);
        let place: Option<i64> = self.alone(async |to| find.fetch_optional(to).await).await?;
        Ok(place.and_then(|place| specs.get(place as usize - 1)))
    }

    /// Forgets some of those who have unliked or viewed the job's items. True if more may be left.
    pub async fn scrub_items(&self, job: &Job, limit: usize) -> Result<bool, LedgerError> {
        let scrub = query_scalar(include_str!("scrub_items.sql")).bind(texts(&job.ids));
        let scrub = scrub.bind(job.item_kind()).bind(limit as i64);
        self.batch_of_step(async |to| scrub.fetch_one(to).await)
            .await
    }

    /// Removes the rows of the job's users that no write removes.
    pub async fn scrub_users(&self, job: &Job) -> Result<(), LedgerError> {
        // The marks go first, in a statement of their own, so that the second statement sees those
        // that a sink or the clean-up has meanwhile turned into held marks.
        let scrubs = [
            include_str!("scrub_marks.sql"),
            include_str!("scrub_users.sql"),
        ];
        self.durably(async |to| {
            lock_partitions(to).await?;
            for scrub in scrubs {
                let scrub = query(scrub).bind(texts(&job.ids)).bind(job.item_kind());
                scrub.execute(&mut *to).await?;
            }
            Ok(())
        })
        .await
    }
}
