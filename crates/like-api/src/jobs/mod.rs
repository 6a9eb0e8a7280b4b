//! Jobs are rows in the ledger, worked through in steps that send ordinary writes.
//!
//! One instance at a time takes a step of each running job in turn. A step is bounded and may be
//! repeated, so a job outlasts any kill. Its writes are not sent after the runner's lease could have
//! lapsed, so a paused runner cannot undo the work of the next.

pub mod bars;
pub mod caps;
mod erasure;
mod import;
mod step;
mod sweep;

use std::time::Duration;

use futures_util::future::join_all;
use like_ledger::{Ledger, NewJob};
use like_runtime::{Config, config::ConfigError, telemetry::Alarm};
use like_wire::word;
use tokio::{
    sync::{Mutex, Notify},
    time::{Instant, sleep, timeout},
};

use crate::{likes::Likes, unavailable::Unavailable};
use step::Step;

const LEASE: Duration = Duration::from_secs(8);
const STEP: Duration = Duration::from_secs(7);
const JOBS_AT_ONCE: i64 = 16;
/// How often an idle instance looks for jobs that were started on another.
const POLL: Duration = Duration::from_millis(500);
/// How long a job that could not get on leaves its turns to the others.
const REST: Duration = Duration::from_millis(500);

pub struct Jobs {
    /// Jobs have their own connections, so that no request waits behind one.
    ledger: Ledger,
    started: Notify,
    /// Held for as long as this instance may have the lease.
    taking_turns: Mutex<()>,
}

impl Jobs {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            ledger: Ledger::new(config, 4)?,
            started: Notify::new(),
            taking_turns: Mutex::new(()),
        })
    }

    /// Once the instance has begun to stop, waits until it has given up the lease.
    pub async fn handed_over(&self) {
        self.started.notify_one();
        drop(self.taking_turns.lock().await);
    }
}

pub async fn start(likes: &Likes, job: &NewJob<'_>) -> Result<(), Unavailable> {
    let added = likes.instance.ledger.add_job(job).await;
    if !added.map_err(|_| Unavailable::Jobs)? {
        return Err(Unavailable::Overloaded);
    }
    // No id is logged: a log must not keep what an erasure removes.
    let (key, ids) = (job.key_name, job.ids.len());
    tracing::info!(key, job = %job.id, kind = job.kind, ids, "started {}", word(job.job_type));
    likes.instance.jobs.started.notify_one();
    Ok(())
}

/// Runs jobs until the instance begins to stop, and keeps users within their caps.
pub async fn run(likes: &Likes) {
    tokio::join!(take_turns(likes), caps::enforce(likes));
}

async fn take_turns(likes: &Likes) {
    let Jobs {
        ledger,
        started,
        taking_turns,
    } = &likes.instance.jobs;
    let _taking_turns = taking_turns.lock().await;
    let mut alarm = Alarm::new("running jobs");
    let mut has_claimed = false;
    while !likes.instance.stopping.has_begun() {
        let until = Instant::now() + STEP;
        // An instance that cannot write leaves the lease to one that can.
        let claimed = match likes.partitions().iter().all(|one| one.serving().is_ok()) {
            true => {
                ledger
                    .claim_jobs(&likes.instance.id, LEASE, JOBS_AT_ONCE)
                    .await
            }
            false => Ok(Vec::new()),
        };
        let jobs = claimed.unwrap_or_else(|error| {
            alarm.raise(error);
            Vec::new()
        });
        if jobs.is_empty() {
            let _ = timeout(POLL, started.notified()).await;
            continue;
        }
        has_claimed = true;
        let steps = jobs
            .into_iter()
            .map(|job| Step::new(likes, job, until).take());
        match join_all(steps).await.into_iter().find_map(Result::err) {
            None => alarm.clear(),
            Some(error) => {
                alarm.raise(error);
                sleep(REST).await;
            }
        }
    }
    // Writes that went unanswered get as long to land as when the lease lapses.
    if has_claimed && let Err(error) = ledger.resign_jobs(&likes.instance.id, LEASE - STEP).await {
        alarm.raise(error);
    }
}
