//! Brings the jobs up to date after Postgres may have lost its last commits. Until that is done in
//! an incarnation of the ledger, no job is started, shown or worked on.

use std::time::Duration;

use foldhash::HashMap;
use like_events::Id;
use like_wire::{JobState, JobType, word};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, query, query_as, query_scalar};
use uuid::Uuid;

use super::{Job, NewJob};
use crate::{Incarnation, Ledger, LedgerError};

/// What Redis keeps of a job that has started or ended. This is stored data, as JSON.
#[derive(Debug, Serialize, Deserialize)]
pub struct JobRecord {
    pub id: Uuid,
    number: i64,
    job_type: JobType,
    pub state: JobState,
    key_name: String,
    kind: Option<String>,
    /// None are kept once it has ended.
    ids: Vec<Id>,
    changed: i64,
    problem: Option<String>,
}

/// A list of barred users that is newer than the ledger's.
pub struct NewerBars {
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
    pub bars_version: i64,
}

impl Job {
    /// `changed` is how many changes it has made beyond those that are saved.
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

impl Ledger {
    pub async fn unrecovered_jobs(&self) -> Result<Option<Unrecovered>, LedgerError> {
        let read = "SELECT incarnation(), version FROM jobs_lease, bars_version \
                    WHERE recovered IS DISTINCT FROM incarnation()";
        let read = self.alone(async |to| query_as(read).fetch_optional(to).await);
        Ok(read.await?.map(|(incarnation, bars_version)| Unrecovered {
            incarnation: Incarnation(incarnation),
            bars_version,
        }))
    }

    /// Applies what Redis held at some moment after `found` was read. Steps that began on the old
    /// server may still be sending writes, so running jobs wait out a `lease`.
    pub async fn recover_jobs(
        &self,
        found: Unrecovered,
        mut records: Vec<JobRecord>,
        bars: Option<NewerBars>,
        lease: Duration,
    ) -> Result<(), LedgerError> {
        records.sort_by_key(|record| (record.number, record.state != JobState::Running));
        self.durably(async |to| {
            let lock = "SELECT recovered FROM jobs_lease \
                        WHERE incarnation() = $1 AND recovered IS DISTINCT FROM $1 FOR UPDATE";
            let lock = query_scalar(lock).bind(found.incarnation.0);
            let Some(previous): Option<Option<i64>> = lock.fetch_optional(&mut *to).await? else {
                return Ok(());
            };
            replay(to, &records).await?;
            if let Some(bars) = &bars {
                query("DELETE FROM bars").execute(&mut *to).await?;
                let restore = query(include_str!("restore_bars.sql")).bind(bars.version);
                let restore = restore.bind(&bars.users).bind(&bars.erased);
                restore.execute(&mut *to).await?;
            }
            let pause = previous.map(|_| lease.as_secs_f64());
            let finish = query(include_str!("recovered.sql")).bind(pause);
            finish.execute(to).await.map(drop)
        })
        .await
    }

    /// Those of these jobs whose record Redis still has to keep. `ended` says which records they are.
    pub async fn jobs_within_margin(
        &self,
        ids: &[Uuid],
        ended: bool,
        margin: Duration,
    ) -> Result<Vec<Uuid>, LedgerError> {
        let read = query_scalar(include_str!("within_margin.sql")).bind(ids);
        let read = read.bind(ended).bind(margin.as_secs_f64());
        self.alone(async |to| {
            require_recovered(to).await?;
            read.fetch_all(to).await
        })
        .await
    }
}

/// Fails if the jobs may be out of date.
pub(super) async fn require_recovered(connection: &mut PgConnection) -> sqlx::Result<()> {
    let find = query("SELECT FROM jobs_lease WHERE recovered = incarnation()");
    find.fetch_one(connection).await.map(drop)
}

/// Adds the jobs that the ledger has lost, and ends those whose end it has lost. A job that is
/// running goes on from the stage that the ledger has, since its later work there was lost too.
async fn replay(connection: &mut PgConnection, records: &[JobRecord]) -> sqlx::Result<()> {
    let known = query_as("SELECT id, state = 'running' FROM jobs WHERE id = ANY ($1)");
    let known = known.bind(Vec::from_iter(records.iter().map(|record| record.id)));
    let known = known.fetch_all(&mut *connection).await?;
    let is_running: HashMap<Uuid, bool> = known.into_iter().collect();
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
            job.insert(connection).await?;
        }
        if record.state != JobState::Running && found != Some(&false) {
            let end = query(include_str!("restore_end.sql")).bind(record.id);
            let end = end.bind(word(record.state)).bind(record.changed);
            end.bind(&record.problem).execute(&mut *connection).await?;
        }
    }
    Ok(())
}
