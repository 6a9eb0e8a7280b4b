//! Keeps the lease, and gives each job its next step as soon as it is due. A slow step holds up no
//! other job.

use std::time::Duration;

use futures_util::{StreamExt, stream};
use like_runtime::telemetry::Alarm;
use parking_lot::Mutex;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep, timeout},
};
use uuid::Uuid;

use super::{LEASE, REST, STEP, Step};
use crate::likes::Likes;

const JOBS_AT_ONCE: usize = 16;
/// How often an instance looks for jobs that have rested, or were started on another.
const POLL: Duration = Duration::from_millis(500);

struct Turns<'a> {
    likes: &'a Likes,
    /// The jobs whose step is under way.
    busy: Mutex<Vec<Uuid>>,
    alarm: Mutex<Alarm>,
}

/// Returns once the instance has begun to stop, and its steps have ended.
pub async fn take(likes: &Likes) {
    let jobs = &likes.instance.jobs;
    let _taking_turns = jobs.taking_turns.lock().await;
    let turns = Turns {
        likes,
        busy: Mutex::default(),
        alarm: Mutex::new(Alarm::new("running jobs")),
    };
    let (sender, mut steps) = mpsc::unbounded_channel();
    let steps = stream::poll_fn(|context| steps.poll_recv(context));
    let stepping = steps.for_each_concurrent(None, |step| turns.take(step));
    let (has_claimed, ()) = tokio::join!(turns.claim(sender), stepping);
    // Writes that went unanswered get as long to land as when the lease lapses.
    let resign = jobs.ledger.resign_jobs(&likes.instance.id, LEASE - STEP);
    if has_claimed && let Err(error) = resign.await {
        turns.alarm.lock().raise(error);
    }
}

impl<'a> Turns<'a> {
    /// Sends each job that is due, until the instance begins to stop. True if there was any.
    async fn claim(&self, steps: mpsc::UnboundedSender<Step<'a>>) -> bool {
        let instance = &self.likes.instance;
        let mut has_claimed = false;
        while !instance.stopping.has_begun() {
            // An instance that cannot write leaves the lease to one that can.
            if self
                .likes
                .partitions()
                .iter()
                .all(|one| one.serving().is_ok())
            {
                let (busy, until) = (self.busy.lock().clone(), Instant::now() + STEP);
                let room = JOBS_AT_ONCE - busy.len();
                let claim = instance
                    .jobs
                    .ledger
                    .claim_jobs(&instance.id, LEASE, &busy, room);
                let jobs = claim
                    .await
                    .inspect_err(|error| self.alarm.lock().raise(error));
                for job in jobs.unwrap_or_default() {
                    has_claimed = true;
                    self.busy.lock().push(job.id);
                    let _ = steps.send(Step::new(self.likes, job, until));
                }
            }
            let _ = timeout(POLL, instance.jobs.wake.notified()).await;
        }
        has_claimed
    }

    async fn take(&self, step: Step<'_>) {
        let id = step.job.id;
        match step.take().await {
            Ok(()) => self.alarm.lock().clear(),
            Err(error) => {
                self.alarm.lock().raise(error);
                sleep(REST).await;
            }
        }
        self.busy.lock().retain(|busy| *busy != id);
        self.likes.instance.jobs.wake.notify_one();
    }
}
