//! Jobs are rows in the ledger, worked through in steps that send ordinary writes.
//!
//! One instance at a time takes the steps of the running jobs. A step is bounded and may be
//! repeated, so a job outlasts any kill. Its writes are not sent after the runner's lease could have
//! lapsed, so a paused runner cannot undo the work of the next.

pub mod bars;
pub mod caps;
mod erasure;
mod import;
mod journal;
mod step;
mod sweep;
mod turns;

use std::time::Duration;

use like_ledger::{BatchSize, Job, Ledger, NewJob};
use like_runtime::{Config, config::ConfigError};
use like_wire::word;
use tokio::sync::{Mutex, Notify, RwLock};
use uuid::Uuid;

use crate::{likes::Likes, setback::Setback, unavailable::Unavailable};
use step::Step;

const LEASE: Duration = Duration::from_secs(8);
const STEP: Duration = Duration::from_secs(7);
/// How long a job that could not get on leaves its turns to the others.
const REST: Duration = Duration::from_millis(500);

/// How many rows the queries of jobs and caps take at once. Each shrinks when its query times out.
struct Sizes {
    listing: BatchSize,
    scan: BatchSize,
    scrub: BatchSize,
    cap_checks: BatchSize,
}

pub struct Jobs {
    /// Jobs have their own connections, so that no request waits behind one.
    ledger: Ledger,
    sizes: Sizes,
    /// A job has been started, or a step has ended.
    wake: Notify,
    /// Shared by the steps that hold a staged page.
    importing: RwLock<()>,
    /// Held for as long as this instance may have the lease.
    taking_turns: Mutex<()>,
}

impl Jobs {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let up_to = |rows| BatchSize::new(rows, rows, Duration::from_secs(1));
        Ok(Self {
            ledger: Ledger::new(config, 4)?,
            sizes: Sizes {
                listing: up_to(5000),
                scan: up_to(250_000),
                scrub: up_to(50_000),
                cap_checks: up_to(10_000),
            },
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
    let ledger = &likes.instance.ledger;
    // Without Redis the caller gets 503 and retries, and each try would leave a job behind.
    for partition in likes.partitions() {
        partition.serving()?.last_write(&[]).await?;
    }
    journal::recover(likes, ledger).await.map_err(refusal)?;
    let added = ledger.add_job(job).await.map_err(|_| Unavailable::Jobs)?;
    let record = added.ok_or(Unavailable::Overloaded)?.record(0);
    journal::write(likes, &record).await.map_err(refusal)?;
    // A failover between the two writes may have lost the job and read the journal without it.
    find(likes, job.id).await?.ok_or(Unavailable::Jobs)?;
    // No id is logged: a log must not keep what an erasure removes.
    let (key, ids) = (job.key_name, job.ids.len());
    tracing::info!(key, job = %job.id, kind = job.kind, ids, "started {}", word(job.job_type));
    likes.instance.jobs.wake.notify_one();
    Ok(())
}

pub async fn find(likes: &Likes, id: Uuid) -> Result<Option<Job>, Unavailable> {
    let ledger = &likes.instance.ledger;
    journal::recover(likes, ledger).await.map_err(refusal)?;
    ledger.job(id).await.map_err(|_| Unavailable::Jobs)
}

fn refusal(setback: Setback) -> Unavailable {
    match setback {
        Setback::Unavailable(why) => why,
        Setback::Redis(error) => (&error).into(),
        Setback::Ledger(_) | Setback::Waiting(_) => Unavailable::Jobs,
    }
}

/// Runs jobs until the instance begins to stop, and keeps users within their caps.
pub async fn run(likes: &Likes) {
    tokio::join!(
        turns::take(likes),
        caps::enforce(likes),
        journal::prune(likes)
    );
}
