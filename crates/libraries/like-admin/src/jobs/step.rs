//! One turn of a job: some of its stage's work, and the record of it.

use std::time::Duration;

use futures_util::future::try_join_all;
use like_core::Version;
use like_engine::{EngineError, Unavailable};
use like_ledger::{Job, Ledger, Stage};
use like_wire::{JobState, word};
use tokio::time::{Instant, timeout, timeout_at};

use super::{REST, journal};
use crate::{Admin, metrics::METRICS};

/// Leaves the rest of the step for its work.
const CATCH_UP: Duration = Duration::from_secs(3);

/// Whether the stage's work is finished.
pub type Finished = Result<bool, EngineError>;

pub struct Step<'a> {
    pub likes: &'a Admin,
    pub ledger: &'a Ledger,
    pub job: Job,
    /// No write is sent after this.
    pub until: Instant,
    /// How many of its writes have changed something.
    pub changed: i64,
    /// How long the job waits before its next step.
    pub rest: Duration,
}

impl<'a> Step<'a> {
    pub fn new(likes: &'a Admin, job: Job, until: Instant) -> Self {
        Self {
            likes,
            ledger: &likes.jobs.ledger,
            job,
            until,
            changed: 0,
            rest: Duration::ZERO,
        }
    }

    /// Takes the step and records it. Returns what holds the job up, if it made no progress.
    pub async fn take(mut self) -> Result<Option<String>, EngineError> {
        let stage = self.job.stage;
        self.job.problem = None;
        let finished = timeout_at(self.until, self.work()).await;
        match finished.unwrap_or(Err(Unavailable::Timeout.into())) {
            Ok(true) => self.move_on(),
            Err(why) if self.changed == 0 => {
                (self.job.problem, self.rest) = (Some(why.to_string()), REST)
            }
            // It got on, and the next step goes on from there.
            Ok(false) | Err(_) => {}
        }
        let job = &self.job;
        if job.state != JobState::Running {
            journal::write(self.likes, &job.record(self.changed)).await?;
        }
        (self.ledger.save_job(job, stage, self.changed, self.rest)).await?;
        match job.state {
            JobState::Running => return Ok(job.problem.clone()),
            JobState::Done => METRICS.jobs_done.inc(),
            JobState::Failed => METRICS.jobs_failed.inc(),
        }
        tracing::info!(job = %job.id, "{} is {}", word(job.job_type), word(job.state));
        Ok(None)
    }

    async fn work(&mut self) -> Finished {
        match self.job.stage {
            Stage::Import => return self.import().await,
            Stage::Unstage => return self.unstage().await,
            Stage::Scrub => return self.scrub().await,
            Stage::Rescrub => return self.rescrub().await,
            Stage::Forget => return self.forget().await,
            Stage::Drain => return self.scrub_users().await,
            Stage::Sweep => return self.sweep().await,
            Stage::Clear => return self.clear().await,
            Stage::Bar => {
                // Otherwise a failover could lose the job and keep its bars, which nothing would lift.
                journal::write(self.likes, &self.job.record(0)).await?;
                self.set_bars(true).await?;
            }
            Stage::Settle => self.job.reached = self.catch_up().await?,
            Stage::Lift => {
                self.catch_up().await?;
                self.set_bars(false).await?;
            }
        }
        Ok(true)
    }

    fn move_on(&mut self) {
        match (
            self.job.stage.next(self.job.job_type),
            self.job.left_out.first(),
        ) {
            (Some(next), _) => self.job.stage = next,
            (None, None) => self.job.state = JobState::Done,
            // The item is not named, since it may be a user who is being erased.
            (None, Some(item)) => self.fail(format!(
                "what an item of {} remembers is too large for Redis's memory limit, and all else is \
                 done; raise maxmemory, and start the job again",
                item.action
            )),
        }
    }

    pub fn fail(&mut self, problem: String) {
        (self.job.state, self.job.problem) = (JobState::Failed, Some(problem));
    }

    /// Waits until the ledger has the writes so far, and returns each partition's head. A step that
    /// gives up hands its heads to the next: a ledger that stays behind would never reach new ones.
    pub async fn catch_up(&mut self) -> Result<Vec<Version>, Unavailable> {
        let (partitions, gate) = (self.likes.partitions(), &self.likes.instance.gate);
        if self.job.awaited.len() != partitions.len() {
            let heads = partitions
                .iter()
                .map(async |one| one.serving()?.head().await);
            self.job.awaited = try_join_all(heads).await?;
        }
        let heads = partitions.iter().zip(&self.job.awaited);
        let waits = heads.map(|(partition, head)| gate.reach(partition.id, *head));
        let reached = timeout(CATCH_UP, try_join_all(waits)).await;
        reached.unwrap_or(Err(Unavailable::Behind))?;
        Ok(std::mem::take(&mut self.job.awaited))
    }
}
