//! The record of jobs, the lease on running them, and the queries of their stages.

mod blocked;
mod caps;
mod erasure;
mod job;
mod listing;
mod recovery;
mod stage;

use std::time::Duration;

use like_core::{ActionName, word};
use sea_orm::{QuerySelect, prelude::*};
use sqlx::{postgres::PgRow, query};

use crate::{
    Pool, Result,
    database::{DURABLE, Query, SHORT},
    entities::{self, action, job_lease},
    values::all_by_name,
};
pub use blocked::BlockedUsers;
pub use caps::{CapCheck, CapStore};
pub use job::{Job, NewJob};
pub use listing::{EdgeListing, ListedEdge};
pub use recovery::{JobRecord, NewerBlockedUsers, Unrecovered};
pub use stage::{Checkpoint, Stage};

/// No new job is accepted while this many are running.
const MAX_RUNNING: u64 = 10_000;

/// Runs one batch of a job's step, which returns one row. Postgres cancels a slow batch while the
/// step still has time to notice that and to make the next one smaller.
async fn run_batch(pool: &Pool, batch: Query) -> Result<PgRow> {
    let settings = format!("SET LOCAL statement_timeout = '3s'; {DURABLE}");
    let row = pool.run_with(&settings, batch).await?.pop();
    Ok(row.ok_or(sqlx::Error::RowNotFound)?)
}

/// Stores jobs, and runs the queries of their stages.
#[derive(Clone)]
pub struct JobStore(pub(crate) Pool);

impl JobStore {
    /// Stores a job, unless one with its id exists, and returns it. `None` if too many are running.
    pub async fn add(&self, job: &NewJob<'_>) -> Result<Option<Job>> {
        let add = self.0.in_durable_transaction(async |tx| {
            recovery::require_recovered(tx).await?;
            // Jobs are added one at a time, so that each sees those before it.
            job_lease::Entity::find().lock_exclusive().all(tx).await?;
            if entities::job::running().count(tx).await? >= MAX_RUNNING {
                return Ok(None);
            }
            job.insert(tx).await?;
            Job::find(tx, job.id).await
        });
        add.await
    }

    pub async fn find(&self, id: Uuid) -> Result<Option<Job>> {
        let find = self.0.in_transaction(async |tx| {
            recovery::require_recovered(tx).await?;
            Job::find(tx, id).await
        });
        find.await
    }

    /// Takes or renews the lease if there is work, and returns the jobs that are due and not `busy`.
    pub async fn claim(
        &self,
        instance: &str,
        term: Duration,
        busy: &[Uuid],
        limit: usize,
    ) -> Result<Vec<Job>> {
        let claim = query(include_str!("claim.sql")).bind(instance);
        let claim = claim.bind(term.as_secs_f64()).bind(limit as i64).bind(busy);
        let rows = all_by_name(self.0.run(claim).await?)?;
        rows.into_iter().map(Job::from_row).collect()
    }

    /// Gives up the lease, if the instance holds it. Another instance may take it after `margin`.
    pub async fn release_lease(&self, instance: &str, margin: Duration) -> Result<()> {
        let release = query(include_str!("release_lease.sql")).bind(instance);
        let release = release.bind(margin.as_secs_f64());
        self.0.run(release).await.map(drop)
    }

    /// Saves a step that began at `stage` and made `changed` changes. The next is due after `rest`.
    pub async fn save(&self, job: &Job, stage: Stage, changed: i64, rest: Duration) -> Result<()> {
        let save = query(include_str!("save.sql"))
            .bind(job.id)
            .bind(word(stage))
            .bind(word(job.stage))
            .bind(word(job.state))
            .bind(changed)
            .bind(&job.problem)
            .bind(job.checkpoint.stored())
            .bind(rest.as_secs_f64())
            .bind(like_core::encode(&job.left_out))
            .bind(&job.awaited)
            .bind(job.incarnation.0);
        self.0.run_with(DURABLE, save).await.map(drop)
    }

    /// How many jobs are running, how many of them are held up, and what holds up the first few.
    pub async fn running(&self) -> Result<(i64, i64, Vec<String>)> {
        let read = self.0.fetch_one(query(include_str!("running.sql")));
        self.0.within(SHORT, read).await
    }

    /// Every action of a kind that any process has been configured with.
    pub async fn actions_of(&self, kind: &str) -> Result<Vec<ActionName>> {
        let all = action::Entity::find();
        let all = self.0.in_transaction(async |tx| Ok(all.all(tx).await?));
        let names = (all.await?.into_iter()).filter_map(|row| ActionName::parse(&row.name));
        Ok(names.filter(|name| name.kind() == kind).collect())
    }
}
