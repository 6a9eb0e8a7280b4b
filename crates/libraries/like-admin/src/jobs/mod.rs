//! Jobs are rows in the ledger. Each goes through the stages of its type, in steps that send
//! ordinary writes. A step is bounded and can be repeated, so a job survives any crash.

mod caps;
mod edges;
mod erasure;
mod import;
mod journal;
mod runner;
mod step;

use like_engine::{Engine, EngineError, Unavailable};
use like_ledger::{Job, JobStore, LedgerError, NewJob};
use like_wire::word;
use uuid::Uuid;

pub use self::{runner::Runner, step::StepContext};

/// Runs the jobs, enforces the caps, and prunes the journal.
pub async fn run(runner: &Runner) {
    let (engine, ledger) = (&runner.context.engine, &runner.context.ledger);
    tokio::join!(
        Box::pin(runner.run()),
        Box::pin(caps::enforce(engine, &ledger.caps)),
        journal::prune(engine, &ledger.jobs)
    );
}

pub async fn start(engine: &Engine, job: &NewJob<'_>) -> Result<(), Unavailable> {
    // Without Redis the caller gets 503 and retries, and each try would leave a job behind.
    engine.heads().await?;
    let added = recovered(engine, async |store| store.add(job).await).await?;
    let record = added.ok_or(Unavailable::Overloaded)?.record(0);
    engine.record_job(&record).await.map_err(refusal)?;
    // A failover between the two writes can lose the job, and recover from a journal without it.
    find(engine, job.id).await?.ok_or(Unavailable::Jobs)?;
    // The ids are not logged, because the log would keep what an erasure removes.
    let (key, ids) = (job.key_name, job.ids.len());
    tracing::info!(key, job = %job.id, kind = job.kind, ids, "started {}", word(job.job_type));
    Ok(())
}

pub async fn find(engine: &Engine, id: Uuid) -> Result<Option<Job>, Unavailable> {
    recovered(engine, async |store| store.find(id).await).await
}

/// Runs a query about jobs. After a failover the ledger refuses it until the jobs have been
/// recovered, so this recovers them and asks again.
async fn recovered<T>(
    engine: &Engine,
    query: impl AsyncFn(&JobStore) -> Result<T, LedgerError>,
) -> Result<T, Unavailable> {
    let store = &engine.ledger.jobs;
    let mut result = query(store).await;
    if matches!(result, Err(LedgerError::JobsNotRecovered)) {
        journal::recover(engine, store).await.map_err(refusal)?;
        result = query(store).await;
    }
    result.map_err(|_| Unavailable::Jobs)
}

fn refusal(error: EngineError) -> Unavailable {
    match error {
        EngineError::Unavailable(why) => why,
        EngineError::Redis(error) => (&error).into(),
        EngineError::Ledger(_) => Unavailable::Jobs,
    }
}
