//! Brings the jobs up to date after Postgres may have lost its last commits. Until that is done in
//! an incarnation of the ledger, no job is started, shown or worked on.

use std::time::Duration;

use foldhash::HashMap;
use like_core::{JobState, JobType, word};
use like_events::Id;
use sea_orm::{QuerySelect, prelude::*};
use serde::{Deserialize, Serialize};
use sqlx::{query, query_scalar};

use super::{Job, JobStore, NewJob};
use crate::{
    Incarnation, LedgerError, Result, Transaction,
    entities::{blocked_user, job, job_lease},
    values::column,
};

/// What Redis keeps of a job that has started or ended. This is stored data, as JSON.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: Uuid,
    number: i64,
    job_type: JobType,
    pub state: JobState,
    key_name: String,
    kind: Option<String>,
    /// Empty once the job has ended.
    ids: Vec<Id>,
    changed: i64,
    problem: Option<String>,
}

/// A list of blocked users that is newer than the ledger's.
pub struct NewerBlockedUsers {
    pub version: i64,
    /// All of them.
    pub users: Vec<String>,
    /// Those who are being erased.
    pub erased: Vec<String>,
}

/// A ledger whose jobs have not been recovered yet.
#[derive(Clone, Copy)]
pub struct Unrecovered {
    incarnation: Incarnation,
    /// The version of the ledger's list of blocked users.
    pub blocked_version: i64,
}

impl Job {
    /// `changed` is the number of its changes that have not been saved yet.
    pub fn record(&self, changed: i64) -> JobRecord {
        let is_running = self.state == JobState::Running;
        JobRecord {
            id: self.id,
            number: self.number,
            job_type: self.job_type,
            state: self.state,
            key_name: self.key_name.clone(),
            kind: self.kind.clone(),
            ids: Vec::from_iter(self.ids.iter().filter(|_| is_running).cloned()),
            changed: self.changed + changed,
            problem: self.problem.clone(),
        }
    }
}

impl JobStore {
    /// `None` if the jobs have already been recovered in this incarnation.
    pub async fn pending_recovery(&self) -> Result<Option<Unrecovered>> {
        let read = query(include_str!("pending_recovery.sql"));
        let row = self.0.fetch_all(read).await?.pop();
        Ok(row.map(|(incarnation, blocked_version)| Unrecovered {
            incarnation: Incarnation(incarnation),
            blocked_version,
        }))
    }

    /// Applies what Redis held at some moment after `found` was read. Steps that began on the old
    /// server may still be sending writes, so running jobs pause for the length of a `lease`.
    pub async fn recover(
        &self,
        found: Unrecovered,
        mut records: Vec<JobRecord>,
        blocked: Option<NewerBlockedUsers>,
        lease: Duration,
    ) -> Result<()> {
        records.sort_by_key(|record| (record.number, record.state != JobState::Running));
        let recover = self.0.in_durable_transaction(async |tx| {
            let is_pending = "incarnation() = $1 AND recovered IS DISTINCT FROM $1";
            let is_pending = Expr::cust_with_values(is_pending, [found.incarnation.0]);
            let lock = job_lease::Entity::find().filter(is_pending);
            let Some(previous) = lock.lock_exclusive().one(tx).await? else {
                return Ok(());
            };
            replay(tx, &records).await?;
            if let Some(blocked) = &blocked {
                blocked_user::Entity::delete_many().exec(tx).await?;
                let restore = query(include_str!("restore_blocked.sql")).bind(blocked.version);
                let restore = restore.bind(&blocked.users).bind(&blocked.erased);
                restore.execute(tx.sql()).await?;
            }
            let pause = previous.recovered.map(|_| lease.as_secs_f64());
            let finish = query(include_str!("recovered.sql")).bind(pause);
            Ok(finish.execute(tx.sql()).await.map(drop)?)
        });
        recover.await
    }

    /// Those of these jobs whose record Redis must still keep, because a failover could lose the
    /// ledger's copy. `ended` says whether the records are of the jobs' ends or of their starts.
    pub async fn within_margin(
        &self,
        ids: &[Uuid],
        ended: bool,
        margin: Duration,
    ) -> Result<Vec<Uuid>> {
        let read = query_scalar(include_str!("within_margin.sql")).bind(ids);
        let read = read.bind(ended).bind(margin.as_secs_f64());
        let read = self.0.in_transaction(async |tx| {
            require_recovered(tx).await?;
            Ok(read.fetch_all(tx.sql()).await?)
        });
        read.await
    }
}

/// Fails if the jobs may be out of date.
pub(super) async fn require_recovered(tx: &Transaction) -> Result<()> {
    let recovered = job_lease::Entity::find().filter(Expr::cust("recovered = incarnation()"));
    let found = recovered.one(tx).await?;
    found.map(drop).ok_or(LedgerError::JobsNotRecovered)
}

/// Adds the jobs that the ledger has lost, and ends those whose end it has lost. A running job
/// continues from the stage that the ledger has, because its later work there was lost too.
async fn replay(tx: &mut Transaction, records: &[JobRecord]) -> Result<()> {
    let ids = job::Column::Id.eq_any(column(records, |record| record.id));
    let known = job::Entity::find().filter(ids).select_only();
    let known = (known.column(job::Column::Id)).expr(Expr::cust("state = 'running'"));
    let is_running = HashMap::from_iter(known.into_tuple::<(Uuid, bool)>().all(tx).await?);
    for record in records {
        let found = is_running.get(&record.id);
        if found.is_none() {
            let job = NewJob {
                id: record.id,
                job_type: record.job_type,
                key_name: &record.key_name,
                kind: record.kind.as_deref(),
                ids: &record.ids,
            };
            job.insert(tx).await?;
        }
        if record.state != JobState::Running && found != Some(&false) {
            let end = query(include_str!("restore_end.sql")).bind(record.id);
            let end = end.bind(word(record.state)).bind(record.changed);
            end.bind(&record.problem).execute(tx.sql()).await?;
        }
    }
    Ok(())
}
