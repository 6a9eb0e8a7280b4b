//! Jobs are rows in the ledger. Each goes through the stages of its type, in steps that send
//! ordinary writes. A step is bounded and can be repeated, so a job survives any crash.

mod caps;
mod edges;
mod erasure;
mod import;
mod journal;
mod runner;
mod step;

use std::sync::Arc;

use like_engine::{Engine, EngineError, Unavailable};
use like_ledger::{Job, Ledger, LedgerError, NewJob};
use like_runtime::config::ConfigError;
use like_wire::word;
use uuid::Uuid;

use self::{runner::Runner, step::StepContext};

pub struct Jobs {
    engine: Arc<Engine>,
    /// Background work has its own connections, so that no request waits behind it.
    background: Ledger,
    runner: Runner,
}

impl Jobs {
    pub fn new(engine: Arc<Engine>) -> Result<Self, ConfigError> {
        let background = Ledger::new(&engine.config, 4)?;
        Ok(Self {
            runner: Runner::new(StepContext::new(engine.clone(), background.clone())),
            engine,
            background,
        })
    }

    pub async fn run(&self) {
        tokio::join!(
            Box::pin(self.runner.run()),
            Box::pin(caps::enforce(&self.engine, &self.background)),
            journal::prune(&self.engine, &self.background)
        );
    }

    pub async fn handed_over(&self) {
        self.runner.handed_over().await;
    }

    pub async fn start(&self, job: &NewJob<'_>) -> Result<(), Unavailable> {
        let added = self.recovered(async |ledger| ledger.add_job(job).await);
        let record = added.await?.ok_or(Unavailable::Overloaded)?.record(0);
        self.engine.record_job(&record).await.map_err(refusal)?;
        // A failover between the two writes can lose the job, and recover from a journal without it.
        self.find(job.id).await?.ok_or(Unavailable::Jobs)?;
        // The ids are not logged, because the log would keep what an erasure removes.
        let (key, ids) = (job.key_name, job.ids.len());
        tracing::info!(key, job = %job.id, kind = job.kind, ids, "started {}", word(job.job_type));
        self.runner.wake();
        Ok(())
    }

    pub async fn find(&self, id: Uuid) -> Result<Option<Job>, Unavailable> {
        self.recovered(async |ledger| ledger.job(id).await).await
    }

    /// Runs a query about jobs. After a failover the ledger refuses it until the jobs have been
    /// recovered, so this recovers them and asks again.
    async fn recovered<T>(
        &self,
        query: impl AsyncFn(&Ledger) -> Result<T, LedgerError>,
    ) -> Result<T, Unavailable> {
        let ledger = &self.engine.ledger;
        let mut result = query(ledger).await;
        if matches!(result, Err(LedgerError::Sql(_))) {
            let recovery = journal::recover(&self.engine, ledger);
            recovery.await.map_err(refusal)?;
            result = query(ledger).await;
        }
        result.map_err(|_| Unavailable::Jobs)
    }
}

fn refusal(error: EngineError) -> Unavailable {
    match error {
        EngineError::Unavailable(why) => why,
        EngineError::Redis(error) => (&error).into(),
        EngineError::Ledger(_) => Unavailable::Jobs,
    }
}
