//! The record of jobs, the lease on running them, and what they read and clear.

mod bars;
mod caps;
mod erasure;
mod listing;
mod recovery;
mod stage;

use std::time::Duration;

use like_core::{Item, Version};
use like_events::Id;
use like_runtime::config::USER_KIND;
use like_wire::{JobState, JobType, of_word, word};
use serde::de::DeserializeOwned;
use sqlx::{PgConnection, Row, postgres::PgRow, query, query_scalar};
use uuid::Uuid;

pub use self::{
    bars::Bars,
    caps::CapCheck,
    listing::{Listing, Trace},
    recovery::{JobRecord, NewerBars},
    stage::Stage,
};
use crate::{
    Incarnation, Ledger, LedgerError,
    database::{DURABLE, PROMPT},
    ids::{decode, texts},
};

/// Past this many running jobs, no more are taken.
const MAX_RUNNING: i64 = 10_000;

pub struct NewJob<'a> {
    pub id: Uuid,
    pub job_type: JobType,
    pub key_name: &'a str,
    /// The kind of the ids, or `None` if they are users.
    pub kind: Option<&'a str>,
    pub ids: &'a [Id],
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: Uuid,
    /// Jobs are numbered in the order in which they were started.
    number: i64,
    key_name: String,
    /// It was read in this one. A step that goes on in another is not recorded, since a failover may
    /// have lost its work.
    incarnation: Incarnation,
    pub job_type: JobType,
    pub state: JobState,
    pub kind: Option<String>,
    /// None are kept once it has ended.
    pub ids: Vec<Id>,
    pub stage: Stage,
    /// How long this server had held it at that stage when it was read.
    pub at_stage_for: Duration,
    /// How far it has come, as its stage keeps that.
    pub reached: Vec<i64>,
    /// Each partition's head, while it waits for the ledger to get there.
    pub awaited: Vec<Version>,
    /// Tallies that it cannot write, because they are too large for Redis.
    pub left_out: Vec<Item>,
    /// How many of its writes have changed something.
    pub changed: i64,
    /// What holds it up, or why it failed.
    pub problem: Option<String>,
}

fn variant<T: DeserializeOwned>(row: &PgRow, column: &str) -> sqlx::Result<T> {
    of_word(row.try_get(column)?).map_err(|error| sqlx::Error::Decode(error.into()))
}

impl Job {
    fn read(row: PgRow) -> sqlx::Result<Self> {
        let ids = row.try_get::<&str, _>("ids")?.split_terminator('\n');
        let ids: Result<_, _> = ids.map(str::parse::<Id>).collect();
        let left_out = row.try_get::<Option<&[u8]>, _>("left_out")?.map(decode);
        Ok(Self {
            id: row.try_get("id")?,
            number: row.try_get("number")?,
            key_name: row.try_get("key_name")?,
            incarnation: Incarnation(row.try_get("incarnation")?),
            job_type: variant(&row, "job_type")?,
            state: variant(&row, "state")?,
            kind: row.try_get("kind")?,
            ids: ids.map_err(|error| sqlx::Error::Decode(error.into()))?,
            stage: variant(&row, "stage")?,
            at_stage_for: Duration::try_from_secs_f64(row.try_get("seconds")?).unwrap_or_default(),
            reached: row.try_get("reached")?,
            awaited: row.try_get("awaited")?,
            left_out: left_out.transpose()?.unwrap_or_default(),
            changed: row.try_get("changed")?,
            problem: row.try_get("problem")?,
        })
    }

    /// The kind of which its ids are items. Users are items too.
    pub fn item_kind(&self) -> &str {
        self.kind.as_deref().unwrap_or(USER_KIND)
    }

    /// Whether it is still running at this stage. If so, it stays there until the commit.
    pub(crate) async fn is_current(&self, connection: &mut PgConnection) -> sqlx::Result<bool> {
        let find = "SELECT FROM jobs \
                    WHERE (id, stage, state, incarnation()) = ($1, $2, 'running', $3) FOR UPDATE";
        let find = query(find).bind(self.id).bind(word(self.stage));
        let find = find.bind(self.incarnation.0);
        Ok(find.fetch_optional(connection).await?.is_some())
    }
}

impl NewJob<'_> {
    /// Does nothing if a job has its id.
    async fn insert(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let add = query(include_str!("add.sql"))
            .bind(self.id)
            .bind(word(self.job_type))
            .bind(self.key_name)
            .bind(self.kind)
            .bind(texts(self.ids))
            .bind(word(Stage::first(self.job_type)));
        add.execute(connection).await.map(drop)
    }
}

async fn find(connection: &mut PgConnection, id: Uuid) -> sqlx::Result<Option<Job>> {
    let find = "SELECT *, incarnation(), seconds_held(staged) AS seconds \
                FROM jobs WHERE id = $1";
    let find = query(find).bind(id);
    find.try_map(Job::read).fetch_optional(connection).await
}

impl Ledger {
    /// Runs one batch of a step. Postgres cancels it while the step still has time to notice, and to
    /// make the next one smaller.
    async fn batch_of_step<T>(
        &self,
        statements: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Result<T, LedgerError> {
        let settings = format!(
            "{}; SET LOCAL statement_timeout = '3s'; {DURABLE}",
            self.settings
        );
        self.database.alone(&settings, statements).await
    }

    /// Records a job, unless one has its id, and returns it. `None` if too many are running.
    pub async fn add_job(&self, job: &NewJob<'_>) -> Result<Option<Job>, LedgerError> {
        self.durably(async |to| {
            recovery::require_recovered(to).await?;
            // One at a time, so that each sees those before it.
            query("SELECT FROM jobs_lease FOR UPDATE")
                .execute(&mut *to)
                .await?;
            let running = query_scalar("SELECT count(*) FROM jobs WHERE state = 'running'");
            let running: i64 = running.fetch_one(&mut *to).await?;
            if running >= MAX_RUNNING {
                return Ok(None);
            }
            job.insert(to).await?;
            find(to, job.id).await
        })
        .await
    }

    pub async fn job(&self, id: Uuid) -> Result<Option<Job>, LedgerError> {
        self.alone(async |to| {
            recovery::require_recovered(to).await?;
            find(to, id).await
        })
        .await
    }

    /// Whether any import has been staged and has not ended.
    pub async fn has_imports(&self) -> Result<bool, LedgerError> {
        let any = "SELECT EXISTS (SELECT FROM imports WHERE NOT EXISTS \
                   (SELECT FROM jobs WHERE id = imports.id AND state <> 'running'))";
        self.alone(async |to| query_scalar(any).fetch_one(to).await)
            .await
    }

    /// Takes or renews the lease if there is work, and returns the jobs whose turn it is,
    /// other than the `busy`.
    pub async fn claim_jobs(
        &self,
        instance: &str,
        term: Duration,
        busy: &[Uuid],
        limit: usize,
    ) -> Result<Vec<Job>, LedgerError> {
        let claim = query(include_str!("claim.sql")).bind(instance);
        let claim = claim
            .bind(term.as_secs_f64())
            .bind(limit as i64)
            .bind(busy)
            .try_map(Job::read);
        self.alone(async |to| claim.fetch_all(to).await).await
    }

    /// Gives up the lease, if the instance holds it. Another may take it after `margin`.
    pub async fn resign_jobs(&self, instance: &str, margin: Duration) -> Result<(), LedgerError> {
        let resign = query(include_str!("resign.sql")).bind(instance);
        let resign = resign.bind(margin.as_secs_f64());
        self.alone(async |to| resign.execute(to).await.map(drop))
            .await
    }

    /// Records a step of a job that was at `stage`, and has made `changed` more changes. The next
    /// is not taken for `rest`.
    pub async fn save_job(
        &self,
        job: &Job,
        stage: Stage,
        changed: i64,
        rest: Duration,
    ) -> Result<(), LedgerError> {
        let save = query(include_str!("save.sql"))
            .bind(job.id)
            .bind(word(stage));
        let save = save
            .bind(word(job.stage))
            .bind(word(job.state))
            .bind(changed)
            .bind(&job.problem);
        let save = save.bind(&job.reached).bind(rest.as_secs_f64());
        let save = save.bind(like_core::encode(&job.left_out));
        let save = save.bind(&job.awaited).bind(job.incarnation.0);
        self.durably(async |to| save.execute(to).await.map(drop))
            .await
    }

    /// How many jobs are running, how many of them are held up, and what holds up the first few.
    pub async fn running_jobs(&self) -> Result<(i64, i64, Vec<String>), LedgerError> {
        let read = sqlx::query_as(include_str!("running.sql"));
        let read = self.alone(async |to| read.fetch_one(to).await);
        self.database.within(PROMPT, read).await
    }
}
