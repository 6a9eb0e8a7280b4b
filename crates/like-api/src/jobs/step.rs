//! One turn of a job: some of its stage's work, and the record of it.

use std::time::Duration;

use futures_util::future::try_join_all;
use like_ledger::{Job, Ledger, LedgerError, Stage};
use like_log::Version;
use like_wire::{JobState, word};
use tokio::time::{Instant, timeout, timeout_at};

use super::REST;
use crate::{likes::Likes, metrics::METRICS, setback::Setback, unavailable::Unavailable};

/// An erasure trims the outbox only once the ledger has had its writes for this long. A Postgres
/// failover that loses its last commits can then still be filled in.
const KEPT_MARGIN: Duration = Duration::from_secs(3);
/// Leaves the rest of the step for its work.
const CATCH_UP: Duration = Duration::from_secs(3);

/// Whether the stage's work is finished.
pub type Finished = Result<bool, Setback>;

pub struct Step<'a> {
    pub likes: &'a Likes,
    pub ledger: &'a Ledger,
    pub job: Job,
    /// No write is sent after this.
    pub until: Instant,
    /// How many of its writes have changed something.
    pub changed: i64,
}

impl<'a> Step<'a> {
    pub fn new(likes: &'a Likes, job: Job, until: Instant) -> Self {
        Self {
            likes,
            ledger: &likes.instance.jobs.ledger,
            job,
            until,
            changed: 0,
        }
    }

    /// Takes the step and records it.
    pub async fn take(mut self) -> Result<(), LedgerError> {
        let stage = self.job.stage;
        self.job.problem = None;
        let finished = timeout_at(self.until, self.work()).await;
        let mut rest = Duration::ZERO;
        match finished.unwrap_or(Err(Unavailable::Timeout.into())) {
            Ok(true) => {
                if matches!(stage, Stage::Settle | Stage::Drain) {
                    rest = KEPT_MARGIN / 2;
                }
                self.move_on();
            }
            Err(why) if self.changed == 0 => {
                (self.job.problem, rest) = (Some(why.to_string()), REST)
            }
            // It got on, and the next step goes on from there.
            Ok(false) | Err(_) => {}
        }
        let job = &self.job;
        self.ledger.save_job(job, stage, self.changed, rest).await?;
        match job.state {
            JobState::Running => return Ok(()),
            JobState::Done => METRICS.jobs_done.inc(),
            JobState::Failed => METRICS.jobs_failed.inc(),
        }
        tracing::info!(job = %job.id, "{} is {}", word(job.job_type), word(job.state));
        Ok(())
    }

    async fn work(&mut self) -> Finished {
        match self.job.stage {
            Stage::Import => return self.import().await,
            Stage::Unstage => return self.unstage().await,
            Stage::Scrub | Stage::Rescrub => return self.scrub().await,
            Stage::Forget => return self.forget().await,
            Stage::Sweep => return self.sweep().await,
            Stage::Clear => return self.clear().await,
            Stage::Bar => self.set_bars(true).await?,
            Stage::Settle => self.job.reached = self.catch_up().await?,
            Stage::Drain => self.check_sinks().await?,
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
