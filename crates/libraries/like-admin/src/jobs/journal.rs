//! Keeps jobs through a Postgres failover that loses its last commits.
//!
//! A job's start and its end are written to Redis before any caller hears of them, and stay there
//! until the ledger has held them for `failover_margin`. Redis also has the list of barred users, with
//! its version. In each new incarnation of the ledger both are copied back before any job goes on.

use std::time::Duration;

use like_engine::{
    EngineError, Unavailable,
    partition::{Closed, Partition},
};
use like_ledger::{JobRecord, Ledger, NewerBars};
use like_redis::{Session, StoreError};
use like_runtime::telemetry::Task;
use like_wire::JobState;
use uuid::Uuid;

use super::LEASE;
use crate::Admin;

const PRUNE_EVERY: Duration = Duration::from_secs(5);

/// A partition that is between epochs is read too, since its new one waits for the recovery.
async fn session(partition: &Partition) -> Result<Session, EngineError> {
    let store = match partition.phase() {
        Ok(serving) => serving.store.clone(),
        Err(Closed {
            why: Unavailable::Lost | Unavailable::Opening,
            store: Some(store),
            ..
        }) => store.at(store.session().await?.tend(None).await?.epoch),
        Err(closed) => return Err(closed.why.into()),
    };
    Ok(store.session().await?)
}

pub async fn write(likes: &Admin, record: &JobRecord) -> Result<(), EngineError> {
    let (id, json) = (record.id.to_string(), serde_json::json!(record).to_string());
    let mut session = session(&likes.partitions()[0]).await?;
    let ended = record.state != JobState::Running;
    Ok(session.record_job(&id, &json, ended).await?)
}

/// Does nothing if the jobs are up to date.
pub async fn recover(likes: &Admin, ledger: &Ledger) -> Result<(), EngineError> {
    let Some(found) = ledger.unrecovered_jobs().await? else {
        return Ok(());
    };
    // The bars are read first, since a job is recorded before it bars anyone.
    let mut bars: Option<NewerBars> = None;
    for partition in likes.partitions() {
        let known = bars.as_ref().map_or(found.bars_version, |b| b.version);
        let newer = session(partition).await?.bars_newer_than(known).await?;
        if let Some((version, users, erased)) = newer {
            bars = Some(NewerBars {
                version,
                users,
                erased,
            });
        }
    }
    let records = session(&likes.partitions()[0]).await?.job_records().await?;
    let records = records.iter().map(|json| serde_json::from_str(json));
    let records = records.collect::<Result<_, _>>();
    let records = records.map_err(|why| StoreError::Corrupt(format!("a bad job record: {why}")))?;
    Ok(ledger.recover_jobs(found, records, bars, LEASE).await?)
}

/// Drops the records that a standby can no longer lack.
pub async fn prune(likes: &Admin) {
    let task = Task::periodic("job-journal", "dropping old records of jobs from Redis");
    loop {
        tokio::time::sleep(PRUNE_EVERY).await;
        match prune_once(likes).await {
            Ok(()) => task.idle(),
            Err(setback) => task.failed(setback),
        }
    }
}

async fn prune_once(likes: &Admin) -> Result<(), EngineError> {
    let (first, instance) = (&likes.partitions()[0], &likes.instance);
    if !first.holds_lease() || first.serving().is_err() {
        return Ok(());
    }
    let mut session = session(first).await?;
    for ended in [false, true] {
        let mut old = session.recorded_jobs(ended).await?;
        let ids = Vec::from_iter(old.iter().filter_map(|id| id.parse::<Uuid>().ok()));
        if ids.is_empty() {
            continue;
        }
        let margin = instance.config.failover_margin;
        let kept = likes.jobs.ledger.jobs_within_margin(&ids, ended, margin);
        let kept = foldhash::HashSet::from_iter(kept.await?.iter().map(Uuid::to_string));
        old.retain(|id| !kept.contains(id));
        if !old.is_empty() {
            session.forget_jobs(&old, ended).await?;
        }
    }
    Ok(())
}
