//! Jobs are rows in the ledger, worked through in steps that send ordinary writes.
//!
//! One instance at a time takes the steps of the running jobs. A step is bounded and may be
//! repeated, so a job outlasts any kill. Its writes are not sent after the runner's lease could have
//! lapsed, so a paused runner cannot undo the work of the next.

pub mod bars;
pub mod caps;
mod erasure;
mod import;
mod step;
mod sweep;
mod turns;

use std::time::Duration;

use like_ledger::{Ledger, NewJob};
use like_runtime::{Config, config::ConfigError};
use like_wire::word;
use tokio::sync::{Mutex, Notify, RwLock};

use crate::{likes::Likes, unavailable::Unavailable};
use step::Step;

const LEASE: Duration = Duration::from_secs(8);
const STEP: Duration = Duration::from_secs(7);
/// How long a job that could not get on leaves its turns to the others.
const REST: Duration = Duration::from_millis(500);

pub struct Jobs {
    /// Jobs have their own connections, so that no request waits behind one.
    ledger: Ledger,
    /// A job has been started, or a step has ended.
    wake: Notify,
    /// Shared by the steps that hold a staged page.
    importing: RwLock<()>,
    /// Held for as long as this instance may have the lease.
    taking_turns: Mutex<()>,
}

impl Jobs {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            ledger: Ledger::new(config, 4)?,
            wake: Notify::new(),
            importing: RwLock::new(()),
            taking_turns: Mutex::new(()),
        })
    }

    /// Once the instance has begun to stop, waits until it has given up the lease.
    pub async fn handed_over(&self) {
        self.wake.notify_one();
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
    likes.instance.jobs.wake.notify_one();
    Ok(())
}

/// Runs jobs until the instance begins to stop, and keeps users within their caps.
pub async fn run(likes: &Likes) {
    tokio::join!(turns::take(likes), caps::enforce(likes));
}
