use std::sync::{Arc, LazyLock};

use like_engine::{Engine, Unavailable};
use like_ledger::{Job, NewJob};
use like_runtime::config::ConfigError;
use like_wire::{AuditPage, Status};
use uuid::Uuid;

use crate::{
    column_sweep,
    jobs::{self, Runner, StepContext},
    metrics::METRICS,
    status::{self, LedgerProgress},
    verify::{self, VerifyError, VerifyOptions},
};

/// The admin operations of one like-api process.
pub struct Admin {
    engine: Arc<Engine>,
    runner: Runner,
    ledger_progress: LedgerProgress,
}

impl Admin {
    pub fn new(engine: Arc<Engine>) -> Result<Self, ConfigError> {
        // Prometheus shows no increase for a counter that it first sees above zero.
        LazyLock::force(&METRICS);
        Ok(Self {
            runner: Runner::new(StepContext::new(engine.clone())?),
            ledger_progress: LedgerProgress::default(),
            engine,
        })
    }

    /// Runs the background tasks. It returns only if their configuration is wrong.
    pub async fn run(&self) -> Result<(), ConfigError> {
        let others = async {
            tokio::join!(
                jobs::run(&self.runner),
                self.engine.ledger.tasks.keep_reporting("like-api"),
                self.ledger_progress.watch(&self.engine),
            );
            Ok(())
        };
        tokio::try_join!(others, column_sweep::run(&self.engine)).map(drop)
    }

    /// Once the instance has begun to stop, waits until it has given up the lease on jobs.
    pub async fn handed_over(&self) {
        self.runner.handed_over().await;
    }

    pub async fn start_job(&self, job: &NewJob<'_>) -> Result<(), Unavailable> {
        jobs::start(&self.engine, job).await?;
        self.runner.wake();
        Ok(())
    }

    pub async fn find_job(&self, id: Uuid) -> Result<Option<Job>, Unavailable> {
        jobs::find(&self.engine, id).await
    }

    pub async fn status(&self) -> Status {
        status::read(&self.engine, &self.ledger_progress).await
    }

    /// Verifies or repairs one page. `cursor` is the `next` of the page before.
    pub async fn verify_page(
        &self,
        options: &VerifyOptions,
        cursor: Option<&str>,
    ) -> Result<AuditPage, VerifyError> {
        verify::page(&self.engine, options, cursor).await
    }
}
