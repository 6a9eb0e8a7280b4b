//! One step of a job: a bounded part of its stage's work, and saving the result.

use std::{sync::Arc, time::Duration};

use like_core::Version;
use like_engine::{Engine, EngineError, Unavailable};
use like_ledger::{BatchSize, Checkpoint, Job, Ledger, Stage};
use like_runtime::config::ConfigError;
use like_wire::{JobState, word};
use tokio::{
    sync::RwLock,
    time::{Instant, timeout_at},
};

use crate::metrics::METRICS;

pub const LEASE: Duration = Duration::from_secs(8);
/// A step sends no write after this long. It is shorter than the lease, so an instance that was
/// paused cannot undo the work of the lease's next holder.
pub const STEP_LIMIT: Duration = Duration::from_secs(7);
/// How long a job that made no progress waits for its next step.
pub const RETRY: Duration = Duration::from_millis(500);
/// How much of a step may go into waiting for the ledger.
const LEDGER_LIMIT: Duration = Duration::from_secs(3);

/// What a step has achieved.
#[derive(PartialEq)]
pub enum StepOutcome {
    StageFinished,
    /// The stage has more work, and the next step can start at once.
    Continue,
    /// The job is waiting for time to pass, which is normal.
    Sleep(Duration),
    /// The job cannot go on for now. Its `problem` shows this reason.
    HeldUp(String),
    JobFailed(String),
}

pub type StepResult = Result<StepOutcome, EngineError>;

/// What all the steps of one process share.
pub struct StepContext {
    pub engine: Arc<Engine>,
    /// Jobs have their own connections, so that no request waits behind one.
    pub ledger: Ledger,
    pub listing_size: BatchSize,
    pub scan_size: BatchSize,
    pub purge_size: BatchSize,
    /// An import's step holds a read lock while it has a staged page in memory.
    pub importing: RwLock<()>,
}

impl StepContext {
    pub fn new(engine: Arc<Engine>) -> Result<Self, ConfigError> {
        Ok(Self {
            ledger: Ledger::new(&engine.config, 4)?,
            engine,
            listing_size: rows_up_to(5000),
            scan_size: rows_up_to(250_000),
            purge_size: rows_up_to(50_000),
            importing: RwLock::new(()),
        })
    }
}

/// The size of a query's batch, which shrinks when the query times out.
pub fn rows_up_to(rows: usize) -> BatchSize {
    BatchSize::new(rows, rows, Duration::from_secs(1))
}

pub struct Step<'a> {
    pub context: &'a StepContext,
    pub engine: &'a Engine,
    pub ledger: &'a Ledger,
    pub job: Job,
    pub deadline: Instant,
    /// How many of this step's writes have changed something.
    pub changed: i64,
}

impl<'a> Step<'a> {
    pub fn new(context: &'a StepContext, job: Job, deadline: Instant) -> Self {
        Self {
            context,
            engine: &context.engine,
            ledger: &context.ledger,
            job,
            deadline,
            changed: 0,
        }
    }

    /// Runs the step and saves its result. Returns what holds the job up, if it made no progress.
    pub async fn run(mut self) -> Result<Option<String>, EngineError> {
        let stage = self.job.stage;
        let result = timeout_at(self.deadline, Box::pin(self.work())).await;
        let outcome = match result.unwrap_or(Err(Unavailable::Timeout.into())) {
            Ok(outcome) => outcome,
            Err(error) if self.changed == 0 => StepOutcome::HeldUp(error.to_string()),
            Err(_) => StepOutcome::Continue,
        };
        let delay = apply(outcome, &mut self.job);
        let job = &self.job;
        if job.state != JobState::Running {
            self.engine.record_job(&job.record(self.changed)).await?;
        }
        (self.ledger.jobs.save(job, stage, self.changed, delay)).await?;
        match job.state {
            JobState::Running => return Ok(job.problem.clone()),
            JobState::Done => METRICS.jobs_done.inc(),
            JobState::Failed => METRICS.jobs_failed.inc(),
        }
        tracing::info!(job = %job.id, "{} is {}", word(job.job_type), word(job.state));
        Ok(None)
    }

    async fn work(&mut self) -> StepResult {
        match self.job.stage {
            Stage::Import => self.import_page().await,
            Stage::PurgeStagedRows => self.purge_staged_rows().await,
            Stage::PurgeItemHistory => self.purge_item_history().await,
            Stage::PurgeLateHistory => self.purge_late_history().await,
            Stage::PurgeTallyKeys => self.purge_tally_keys().await,
            Stage::AwaitSinks => self.purge_users().await,
            Stage::WriteEdges => self.write_edges().await,
            Stage::PurgeRedis => self.purge_redis().await,
            Stage::BlockUsers => {
                // Otherwise a failover could lose the job and leave its users blocked for ever.
                self.engine.record_job(&self.job.record(0)).await?;
                self.set_blocked(true).await
            }
            Stage::AwaitLedger => {
                self.job.checkpoint = Checkpoint::Heads(self.catch_up().await?);
                Ok(StepOutcome::StageFinished)
            }
            Stage::UnblockUsers => {
                self.catch_up().await?;
                self.set_blocked(false).await
            }
        }
    }

    pub async fn set_blocked(&self, blocked: bool) -> StepResult {
        let is_ours = self.engine.set_blocked(self.ledger, &self.job, blocked);
        Ok(match is_ours.await? {
            true => StepOutcome::StageFinished,
            false => StepOutcome::HeldUp("another instance has the job".into()),
        })
    }

    /// Waits until the ledger has the writes so far, and returns each partition's head. After a
    /// timeout the next step waits for the same heads, since a slow ledger may never reach new ones.
    pub async fn catch_up(&mut self) -> Result<Vec<Version>, Unavailable> {
        if self.job.awaited.len() != usize::from(self.engine.config.partitions) {
            self.job.awaited = self.engine.heads().await?;
        }
        (self.engine.wait_for_ledger(&self.job.awaited, LEDGER_LIMIT)).await?;
        Ok(std::mem::take(&mut self.job.awaited))
    }
}

impl StepOutcome {
    pub fn finished_if(is_finished: bool) -> Self {
        match is_finished {
            true => Self::StageFinished,
            false => Self::Continue,
        }
    }
}

/// Updates the job, and returns how long it waits for its next step.
fn apply(outcome: StepOutcome, job: &mut Job) -> Duration {
    job.problem = None;
    match outcome {
        StepOutcome::Continue => {}
        StepOutcome::Sleep(delay) => return delay,
        StepOutcome::HeldUp(why) => {
            job.problem = Some(why);
            return RETRY;
        }
        StepOutcome::JobFailed(why) => (job.state, job.problem) = (JobState::Failed, Some(why)),
        StepOutcome::StageFinished => match (job.stage.next(job.job_type), job.left_out.first()) {
            (Some(next), _) => job.stage = next,
            (None, None) => job.state = JobState::Done,
            // The item is not named, because it may be a user who is being erased.
            (None, Some(item)) => {
                job.state = JobState::Failed;
                job.problem = Some(format!(
                    "what an item of {} remembers is too large for Redis's memory limit, and all \
                     else is done; raise maxmemory, and start the job again",
                    item.action
                ));
            }
        },
    }
    Duration::ZERO
}
