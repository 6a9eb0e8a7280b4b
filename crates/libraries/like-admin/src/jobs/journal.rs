//! Keeps jobs through a Postgres failover that loses its last commits.
//!
//! A job's start and end are written to a journal in Redis before any caller is told. They stay
//! there until the ledger has held them for `failover_margin`. In each new incarnation of the
//! ledger, the journal and the list of blocked users are copied back before any job continues.

use std::time::Duration;

use foldhash::HashSet;
use like_engine::{Engine, EngineError};
use like_ledger::JobStore;
use like_runtime::telemetry::Task;
use uuid::Uuid;

use super::step::LEASE;

const PRUNE_EVERY: Duration = Duration::from_secs(5);

/// Does nothing if the jobs have been recovered in this incarnation.
pub async fn recover(engine: &Engine, store: &JobStore) -> Result<(), EngineError> {
    let Some(found) = store.pending_recovery().await? else {
        return Ok(());
    };
    // A job is recorded before it blocks anyone, so in this order no blocked user lacks a job.
    let blocked = engine.blocked_users_after(found.blocked_version).await?;
    let records = engine.job_records().await?;
    Ok(store.recover(found, records, blocked, LEASE).await?)
}

/// Drops the records that every standby has by now.
pub async fn prune(engine: &Engine, store: &JobStore) {
    let task = Task::periodic("job-journal", "dropping old records of jobs from Redis");
    loop {
        tokio::time::sleep(PRUNE_EVERY).await;
        match prune_once(engine, store).await {
            Ok(()) => task.idle(),
            Err(error) => task.failed(error),
        }
    }
}

async fn prune_once(engine: &Engine, store: &JobStore) -> Result<(), EngineError> {
    if !engine.is_leader() {
        return Ok(());
    }
    for ended in [false, true] {
        let mut old = engine.recorded_jobs(ended).await?;
        let ids = Vec::from_iter(old.iter().filter_map(|id| id.parse::<Uuid>().ok()));
        if ids.is_empty() {
            continue;
        }
        let recent = store.within_margin(&ids, ended, engine.config.failover_margin);
        let recent = HashSet::from_iter(recent.await?.iter().map(Uuid::to_string));
        old.retain(|id| !recent.contains(id));
        if !old.is_empty() {
            engine.forget_jobs(&old, ended).await?;
        }
    }
    Ok(())
}
