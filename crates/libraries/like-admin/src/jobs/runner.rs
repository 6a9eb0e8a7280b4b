//! Holds the lease on jobs, and runs each job's next step as soon as it is due. Steps of different
//! jobs run concurrently, so a slow one delays no other.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use like_engine::EngineError;
use like_ledger::Job;
use like_runtime::telemetry::Task;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, mpsc},
    time::{Instant, sleep, timeout},
};
use uuid::Uuid;

use super::{
    journal,
    step::{LEASE, RETRY, STEP_LIMIT, Step, StepContext},
};

const JOBS_AT_ONCE: usize = 16;
/// How often to look for jobs that have become due, or were started on another instance.
const POLL: Duration = Duration::from_millis(500);

pub struct Runner {
    pub context: StepContext,
    /// The jobs whose step is running.
    busy: Mutex<Vec<Uuid>>,
    wake: Notify,
    /// Locked for as long as this instance may hold the lease.
    running: tokio::sync::Mutex<()>,
}

impl Runner {
    pub fn new(context: StepContext) -> Self {
        Self {
            context,
            busy: Mutex::default(),
            wake: Notify::new(),
            running: Default::default(),
        }
    }

    /// Makes the runner look for jobs now.
    pub fn wake(&self) {
        self.wake.notify_one();
    }

    pub async fn handed_over(&self) {
        self.wake();
        drop(self.running.lock().await);
    }

    /// Returns once the instance has begun to stop and its steps have ended.
    pub async fn run(&self) {
        let _running = self.running.lock().await;
        // These report separately, so that claims that succeed do not hide steps that fail.
        let claiming = Task::periodic("jobs", "looking for jobs");
        let stepping = Task::on_demand("jobs", "running jobs");
        let (sender, mut steps) = mpsc::unbounded_channel();
        let steps = stream::poll_fn(|context| steps.poll_recv(context));
        let steps = steps.for_each_concurrent(None, |step| self.run_step(step, &stepping));
        let (has_claimed, ()) = tokio::join!(self.claim(sender, &claiming), steps);
        // Unanswered writes get as much time to arrive as they would if the lease expired.
        let StepContext { engine, ledger, .. } = &self.context;
        let resign = ledger.jobs.release_lease(&engine.id, LEASE - STEP_LIMIT);
        if has_claimed && let Err(error) = resign.await {
            claiming.failed(error);
        }
    }

    /// Sends a step for each due job until the instance stops. Returns whether it ever sent one.
    async fn claim<'a>(&'a self, steps: mpsc::UnboundedSender<Step<'a>>, task: &Task) -> bool {
        let mut has_claimed = false;
        while !self.context.engine.stopping.has_begun() {
            let deadline = Instant::now() + STEP_LIMIT;
            match self.due_jobs().await {
                Ok(jobs) => {
                    task.idle();
                    for job in jobs {
                        has_claimed = true;
                        self.busy.lock().push(job.id);
                        let _ = steps.send(Step::new(&self.context, job, deadline));
                    }
                }
                // A closed partition is reported by its own supervisor.
                Err(EngineError::Unavailable(_)) => task.idle(),
                Err(error) => task.failed(error),
            }
            let _ = timeout(POLL, self.wake.notified()).await;
        }
        has_claimed
    }

    async fn due_jobs(&self) -> Result<Vec<Job>, EngineError> {
        let StepContext { engine, ledger, .. } = &self.context;
        journal::recover(engine, &ledger.jobs).await?;
        // An instance that cannot write leaves the lease to one that can.
        engine.check_serving()?;
        let busy = self.busy.lock().clone();
        let claim = ledger
            .jobs
            .claim(&engine.id, LEASE, &busy, JOBS_AT_ONCE - busy.len());
        Ok(claim.await?)
    }

    async fn run_step(&self, step: Step<'_>, task: &Task) {
        let id = step.job.id;
        let attempt = async {
            match step.run().await {
                Ok(held_up) => held_up.map_or(Ok(()), Err),
                Err(error) => {
                    sleep(RETRY).await;
                    Err(error.to_string())
                }
            }
        };
        let _ = task.attempt(attempt).await;
        self.busy.lock().retain(|busy| *busy != id);
        self.wake();
    }
}
