//! Keeps the lease, and gives each job its next step as soon as it is due. A slow step holds up no
//! other job.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use like_engine::EngineError;
use like_ledger::Job;
use like_runtime::telemetry::Task;
use parking_lot::Mutex;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};
use uuid::Uuid;

use super::{LEASE, REST, STEP, Step, journal};
use crate::Admin;

const JOBS_AT_ONCE: usize = 16;
/// How often an instance looks for jobs that have rested, or were started on another.
const POLL: Duration = Duration::from_millis(500);

struct Turns<'a> {
    likes: &'a Admin,
    /// The jobs whose step is under way.
    busy: Mutex<Vec<Uuid>>,
    /// Two tasks, so that a claim that works does not hide steps that fail.
    claiming: Task,
    stepping: Task,
}

/// Returns once the instance has begun to stop, and its steps have ended.
pub async fn take(likes: &Admin) {
    let jobs = &likes.jobs;
    let _taking_turns = jobs.taking_turns.lock().await;
    let turns = Turns {
        likes,
        busy: Mutex::default(),
        claiming: Task::periodic("jobs", "looking for jobs"),
        stepping: Task::on_demand("jobs", "running jobs"),
    };
    let (sender, mut steps) = mpsc::unbounded_channel();
    let steps = stream::poll_fn(|context| steps.poll_recv(context));
    let stepping = steps.for_each_concurrent(None, |step| turns.take(step));
    let (has_claimed, ()) = tokio::join!(turns.claim(sender), stepping);
    // Writes that went unanswered get as long to land as when the lease lapses.
    let resign = jobs.ledger.resign_jobs(&likes.instance.id, LEASE - STEP);
    if has_claimed && let Err(error) = resign.await {
        turns.claiming.failed(error);
    }
}

impl<'a> Turns<'a> {
    /// Sends each job that is due, until the instance begins to stop. True if there was any.
    async fn claim(&self, steps: mpsc::UnboundedSender<Step<'a>>) -> bool {
        let instance = &self.likes.instance;
        let mut has_claimed = false;
        while !instance.stopping.has_begun() {
            let until = Instant::now() + STEP;
            match self.due_jobs().await {
                Ok(jobs) => {
                    self.claiming.idle();
                    for job in jobs {
                        has_claimed = true;
                        self.busy.lock().push(job.id);
                        let _ = steps.send(Step::new(self.likes, job, until));
                    }
                }
                // The partition's supervisor says why it is closed.
                Err(EngineError::Unavailable(_)) => self.claiming.idle(),
                Err(setback) => self.claiming.failed(setback),
            }
            let _ = timeout(POLL, self.likes.jobs.wake.notified()).await;
        }
        has_claimed
    }

    async fn due_jobs(&self) -> Result<Vec<Job>, EngineError> {
        let instance = &self.likes.instance;
        let ledger = &self.likes.jobs.ledger;
        journal::recover(self.likes, ledger).await?;
        // An instance that cannot write leaves the lease to one that can.
        for partition in self.likes.partitions() {
            partition.serving()?;
        }
        let busy = self.busy.lock().clone();
        let room = JOBS_AT_ONCE - busy.len();
        Ok(ledger.claim_jobs(&instance.id, LEASE, &busy, room).await?)
    }

    async fn take(&self, step: Step<'_>) {
        let id = step.job.id;
        let taken = async {
            match step.take().await {
                Ok(held_up) => held_up.map_or(Ok(()), Err),
                Err(error) => {
                    sleep(REST).await;
                    Err(error.to_string())
                }
            }
        };
        let _ = self.stepping.attempt(taken).await;
        self.busy.lock().retain(|busy| *busy != id);
        self.likes.jobs.wake.notify_one();
    }
}
