//! Removes what still names users or items once their edges have gone through the write path.

use like_log::ActionName;
use like_runtime::config::USER_KIND;
use sqlx::{query, query_scalar};

use crate::{Job, Ledger, LedgerError, SinkSpec, apply::lock_partitions};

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

    /// Forgets who has unliked the job's items.
    pub async fn scrub_items(&self, job: &Job, kind: &str) -> Result<(), LedgerError> {
        let scrub = query(include_str!("scrub_items.sql"))
            .bind(job.id_texts())
            .bind(kind);
        self.durably(async |to| {
            lock_partitions(to).await?;
            scrub.execute(to).await.map(drop)
        })
        .await
    }

    /// Removes every row that names the job's users, but for their bars and the job's own.
    pub async fn scrub_users(&self, job: &Job) -> Result<(), LedgerError> {
        self.scrub_items(job, USER_KIND).await?;
        let tallies: Vec<_> = self.tallies.iter().map(ActionName::number).collect();
        let unconfigured = query(include_str!("scrub_keys.sql")).bind(job.id_texts());
        let unconfigured = unconfigured.bind(USER_KIND).bind(tallies);
        let scrub = query(include_str!("scrub_users.sql"))
            .bind(job.id_texts())
            .bind(USER_KIND);
        self.durably(async |to| {
            // The scan goes before the lock, which stops the ledger.
            unconfigured.execute(&mut *to).await?;
            lock_partitions(to).await?;
            scrub.execute(to).await.map(drop)
        })
        .await
    }
}
