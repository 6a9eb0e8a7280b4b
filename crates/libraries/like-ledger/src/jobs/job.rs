//! A job as its runner sees it, and how it is read from the table.

use std::time::Duration;

use like_core::{Item, JobState, JobType, Version, of_word, word};
use like_events::Id;
use like_runtime::config::USER_KIND;
use sea_orm::{FromQueryResult, QuerySelect, prelude::*};
use serde::de::DeserializeOwned;

use super::{Checkpoint, Stage};
use crate::{
    Incarnation, Result, Transaction,
    entities::job,
    values::{decode, duration, stored_id, texts},
};

pub struct NewJob<'a> {
    pub id: Uuid,
    pub job_type: JobType,
    pub key_name: &'a str,
    /// The kind of the ids, or `None` if they are users.
    pub kind: Option<&'a str>,
    pub ids: &'a [Id],
}

impl NewJob<'_> {
    /// Does nothing if a job with this id exists.
    pub(super) async fn insert(&self, tx: &mut Transaction) -> Result<()> {
        let add = sqlx::query(include_str!("add.sql")).bind(self.id);
        let add = add.bind(word(self.job_type)).bind(self.key_name);
        let add = add.bind(self.kind).bind(texts(self.ids));
        let add = add.bind(word(Stage::first(self.job_type)));
        Ok(add.execute(tx.sql()).await.map(drop)?)
    }
}

#[derive(Clone, Debug)]
pub struct Job {
    pub id: Uuid,
    /// Jobs are numbered in the order in which they were started.
    pub(super) number: i64,
    pub(super) key_name: String,
    /// The incarnation in which it was read. A step is saved only in the same incarnation, because a
    /// failover may have lost the step's work.
    pub(super) incarnation: Incarnation,
    pub job_type: JobType,
    pub state: JobState,
    pub kind: Option<String>,
    /// Empty once the job has ended.
    pub ids: Vec<Id>,
    pub stage: Stage,
    /// How long it had been at this stage, on this server, when it was read.
    pub at_stage_for: Duration,
    pub checkpoint: Checkpoint,
    /// Each partition's head, while the job waits for the ledger to get there.
    pub awaited: Vec<Version>,
    /// Tallies that it cannot write, because they are too large for Redis.
    pub left_out: Vec<Item>,
    /// How many of its writes have changed something.
    pub changed: i64,
    /// What holds it up, or why it failed.
    pub problem: Option<String>,
}

/// A job's row, with two values that the query computes.
#[derive(FromQueryResult)]
pub(super) struct JobRow {
    #[sea_orm(nested)]
    job: job::Model,
    incarnation: i64,
    seconds_at_stage: f64,
}

fn variant<T: DeserializeOwned>(word: &str) -> sqlx::Result<T> {
    of_word(word).map_err(|error| sqlx::Error::Decode(error.into()))
}

impl Job {
    pub(super) fn from_row(row: JobRow) -> Result<Self> {
        let (stage, job) = (variant(&row.job.stage)?, row.job);
        let ids = job.ids.split_terminator('\n').map(stored_id);
        Ok(Self {
            id: job.id,
            number: job.number,
            key_name: job.key_name,
            incarnation: Incarnation(row.incarnation),
            job_type: variant(&job.job_type)?,
            state: variant(&job.state)?,
            kind: job.kind,
            ids: ids.collect::<Result<_>>()?,
            stage,
            at_stage_for: duration(row.seconds_at_stage),
            checkpoint: Checkpoint::from_stored(stage, &job.checkpoint),
            awaited: job.awaited,
            left_out: job.left_out.as_deref().map_or(Ok(Vec::new()), decode)?,
            changed: job.changed,
            problem: job.problem,
        })
    }

    pub(super) async fn find(tx: &Transaction, id: Uuid) -> Result<Option<Self>> {
        let find = job::Entity::find_by_id(id)
            .expr_as(Expr::cust("incarnation()"), "incarnation")
            .expr_as(Expr::cust("seconds_held(staged)"), "seconds_at_stage");
        let row = find.into_model().one(tx).await?;
        row.map(Self::from_row).transpose()
    }

    /// The kind that its ids are items of. Users are items too.
    pub fn item_kind(&self) -> &str {
        self.kind.as_deref().unwrap_or(USER_KIND)
    }

    /// Whether the job is still running at this stage. If so, its row is locked until the commit.
    pub(super) async fn lock_if_current(&self, tx: &Transaction) -> Result<bool> {
        let same_incarnation = Expr::cust_with_values("incarnation() = $1", [self.incarnation.0]);
        let current = job::running()
            .filter(job::Column::Id.eq(self.id))
            .filter(job::Column::Stage.eq(word(self.stage)))
            .filter(same_incarnation);
        Ok(current.lock_exclusive().exists(tx).await?)
    }
}
