//! A partition while it is open: one epoch, on one primary, with the tasks that work on it.

mod read;
mod write;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering},
};

use like_core::Version;
use like_redis::{State, Store, StoreError};
use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinSet,
    time::Instant,
};

use crate::{
    batch::{self, End, Queued, ReadJob, TimesJob, WriteJob},
    instance::Instance,
    relay::Handover,
    residency::{self, Lookup, TallyLoad},
    unavailable::Unavailable,
};

/// How many jobs may wait in each queue.
const QUEUE: usize = 32_768;

pub type Reply<T> = oneshot::Sender<Result<T, Unavailable>>;
/// Any of these that ends takes the epoch out of service until the primary is found again.
pub type Tasks = JoinSet<Result<(), StoreError>>;

pub struct Serving {
    pub instance: Arc<Instance>,
    pub partition: u16,
    pub epoch: Version,
    pub store: Store,
    /// Replies to writes through this version may go.
    pub safe: watch::Sender<Version>,
    pub handover: Handover,
    followed: AtomicBool,
    tight: AtomicBool,
    crowded: AtomicBool,
    full: AtomicBool,
    nothing_to_evict: AtomicBool,
    memory_limit: AtomicU64,
    writes: mpsc::Sender<Queued<WriteJob>>,
    times: mpsc::Sender<Queued<TimesJob>>,
    reads: mpsc::Sender<Queued<ReadJob>>,
    lookups: mpsc::Sender<Queued<Lookup>>,
    tally_loads: mpsc::Sender<TallyLoad>,
}

impl Serving {
    pub fn start(
        instance: Arc<Instance>,
        partition: u16,
        store: &Store,
        epoch: Version,
    ) -> (Arc<Self>, Tasks) {
        let (writes, write_jobs) = mpsc::channel(QUEUE);
        let (times, times_jobs) = mpsc::channel(QUEUE);
        let (reads, read_jobs) = mpsc::channel(QUEUE);
        let (lookups, lookup_jobs) = mpsc::channel(QUEUE);
        let (tally_loads, tally_jobs) = mpsc::channel(QUEUE);
        let serving = Arc::new(Self {
            instance,
            partition,
            epoch,
            store: store.at(epoch),
            // Nothing is announced before the first write, yet a refusal waits for the head too.
            safe: watch::Sender::new(epoch - 1),
            handover: Handover::default(),
            followed: AtomicBool::new(true),
            tight: AtomicBool::new(false),
            crowded: AtomicBool::new(false),
            full: AtomicBool::new(false),
            nothing_to_evict: AtomicBool::new(false),
            memory_limit: AtomicU64::new(0),
            writes,
            times,
            reads,
            lookups,
            tally_loads,
        });
        let mut tasks = Tasks::new();
        tasks.spawn(batch::write(serving.clone(), write_jobs));
        tasks.spawn(batch::times(serving.clone(), times_jobs));
        tasks.spawn(batch::read(serving.clone(), read_jobs));
        tasks.spawn(residency::load(serving.clone(), lookup_jobs, tally_jobs));
        (serving, tasks)
    }

    /// Whether Redis is near enough to its memory limit that eviction may start soon.
    pub fn is_tight(&self) -> bool {
        self.tight.load(Ordering::Relaxed)
    }

    /// Whether the items in use do not fit in Redis.
    pub fn is_crowded(&self) -> bool {
        self.crowded.load(Ordering::Relaxed)
    }

    /// Whether the backlog has been found at its bound since the last look at the partition.
    pub fn is_full(&self) -> bool {
        self.full.load(Ordering::Relaxed)
    }

    pub fn note_full(&self, is_full: bool) {
        self.full.store(is_full, Ordering::Relaxed);
    }

    /// Whether this instance's evictor has failed for a while to make enough room.
    pub fn has_nothing_to_evict(&self) -> bool {
        self.nothing_to_evict.load(Ordering::Relaxed)
    }

    pub fn note_nothing_to_evict(&self, nothing: bool) {
        self.nothing_to_evict.store(nothing, Ordering::Relaxed);
    }

    /// Redis's `maxmemory`, or 0.
    pub fn memory_limit(&self) -> u64 {
        self.memory_limit.load(Ordering::Relaxed)
    }

    /// Whether another instance waits for this one's announcements.
    pub fn is_followed(&self) -> bool {
        self.followed.load(Ordering::Relaxed)
    }

    pub fn note(&self, state: &State) {
        let memory = &state.memory;
        self.note_full(false);
        self.followed
            .store(state.followed || !state.holder, Ordering::Relaxed);
        self.tight
            .store(residency::is_tight(memory), Ordering::Relaxed);
        self.crowded.store(state.crowded, Ordering::Relaxed);
        self.memory_limit.store(memory.limit, Ordering::Relaxed);
    }

    /// Releases this instance's replies through a version.
    pub fn release(&self, version: Version) {
        self.safe
            .send_if_modified(|safe| version > std::mem::replace(safe, version.max(*safe)));
    }

    /// Waits until this epoch may answer.
    pub async fn admit(&self) -> Result<(), Unavailable> {
        self.instance.gate.admit(self.partition, self.epoch).await
    }

    /// The ledger's position in this epoch, as of the last poll.
    pub fn position(&self) -> Version {
        self.instance.gate.position(self.partition, self.epoch).1
    }

    /// The last version accepted, as of a moment after this call.
    pub async fn head(&self) -> Result<Version, Unavailable> {
        self.last_write(&[]).await
    }

    /// A version after which no edge at these ends had been written, as of a moment after this call.
    /// Without ends, it is the head.
    pub async fn last_write(&self, ends: &[End]) -> Result<Version, Unavailable> {
        let job = |reply| ReadJob {
            items: Vec::new(),
            user: None,
            ends: ends.to_vec(),
            reply,
        };
        Ok(join(&self.reads, job).await?.head)
    }
}

/// Hands a job to a task that takes them in batches.
fn join<J, T>(
    queue: &mpsc::Sender<Queued<J>>,
    job: impl FnOnce(Reply<T>) -> J,
) -> impl Future<Output = Result<T, Unavailable>> {
    ask(queue, |reply| (Instant::now(), job(reply)))
}

/// Hands a job to one of the tasks. A task that ends drops its jobs, which answers them.
async fn ask<J, T>(
    queue: &mpsc::Sender<J>,
    job: impl FnOnce(Reply<T>) -> J,
) -> Result<T, Unavailable> {
    let (reply, answer) = oneshot::channel();
    if let Err(mpsc::error::TrySendError::Full(_)) = queue.try_send(job(reply)) {
        return Err(Unavailable::Overloaded);
    }
    answer.await.unwrap_or(Err(Unavailable::Redis))
}
