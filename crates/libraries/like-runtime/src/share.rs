//! Limits how much of a resource end users may take, so that callers with keys keep most of it.
//!
//! A limit on concurrency is not enough. One large request at a time keeps a thread or a database
//! core busy without a break, and every small request then waits behind it. So the share also
//! measures how long end users' work takes, and pauses them in proportion. It only does so for work
//! that overlapped with a key's request: capacity that the backend does not want is theirs.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, sleep_until, timeout},
};

/// A request that cannot start within this time is refused.
pub const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// While keys are calling, the share is in use for this fraction of the time.
const DUTY_CYCLE: f64 = 0.25;
/// A pause shorter than this is put off, so that an occasional large request delays nobody.
const BURST: Duration = Duration::from_millis(100);
/// Work that was slow because a store was away must not shut end users out for long afterwards.
const LONGEST_PAUSE: Duration = Duration::from_secs(3);

/// Tracks whether callers with keys are making requests.
#[derive(Default)]
pub struct KeyActivity {
    is_new: AtomicBool,
    last_seen: Mutex<Option<Instant>>,
}

impl KeyActivity {
    /// Called for every request with a key, so it reads no clock and rarely writes.
    pub fn record(&self) {
        if !self.is_new.load(Relaxed) {
            self.is_new.store(true, Relaxed);
        }
    }

    fn was_seen_since(&self, start: Instant) -> bool {
        let mut last_seen = self.last_seen.lock();
        if self.is_new.swap(false, Relaxed) {
            *last_seen = Some(Instant::now());
        }
        *last_seen >= Some(start)
    }
}

pub struct Share {
    capacity: u32,
    permits: Semaphore,
    keys: Arc<KeyActivity>,
    paused_until: Mutex<Instant>,
}

/// Part of a [`Share`]. The time until it is dropped counts against the share.
pub struct SharePermit<'a> {
    share: &'a Share,
    permits: SemaphorePermit<'a>,
    started: Instant,
}

impl Share {
    pub fn new(capacity: u32, keys: Arc<KeyActivity>) -> Self {
        Self {
            capacity,
            permits: Semaphore::new(capacity as usize),
            keys,
            paused_until: Mutex::new(Instant::now()),
        }
    }

    /// Waits for room for work of this size. Work that is larger than the share runs alone.
    /// Returns `None` after [`LONGEST_WAIT`], and never sooner, so that a caller who retries at
    /// once cannot keep the service busy with refusals.
    pub async fn acquire(&self, size: usize) -> Option<SharePermit<'_>> {
        let size = size.clamp(1, self.capacity as usize) as u32;
        let acquire = async {
            let permits = self.permits.acquire_many(size).await.ok()?;
            let paused_until = *self.paused_until.lock();
            if paused_until > Instant::now() + BURST {
                sleep_until(paused_until - BURST).await;
            }
            Some(SharePermit {
                share: self,
                permits,
                started: Instant::now(),
            })
        };
        timeout(LONGEST_WAIT, acquire).await.ok()?
    }
}

impl Drop for SharePermit<'_> {
    fn drop(&mut self) {
        if !self.share.keys.was_seen_since(self.started) {
            return;
        }
        let now = Instant::now();
        let fraction = self.permits.num_permits() as f64 / f64::from(self.share.capacity);
        let cost = (now - self.started).mul_f64(fraction / DUTY_CYCLE);
        let mut paused_until = self.share.paused_until.lock();
        *paused_until = (self.started.max(*paused_until) + cost).min(now + LONGEST_PAUSE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A permit for work that began this long ago.
    async fn work(share: &Share, size: usize, took: Duration) -> SharePermit<'_> {
        let mut permit = share.acquire(size).await.unwrap();
        permit.started -= took;
        *share.paused_until.lock() = permit.started;
        permit
    }

    #[tokio::test]
    async fn work_is_followed_by_a_pause_only_if_a_key_called_meanwhile() {
        let share = Share::new(10, Arc::default());
        drop(work(&share, 10, Duration::from_secs(1)).await);
        assert!(*share.paused_until.lock() <= Instant::now());

        let permit = work(&share, 5, Duration::from_secs(1)).await;
        let started = permit.started;
        share.keys.record();
        drop(permit);
        assert!(*share.paused_until.lock() >= started + Duration::from_secs(2));
    }

    #[tokio::test]
    async fn the_pause_after_an_outage_is_short() {
        let share = Share::new(10, Arc::default());
        share.keys.record();
        drop(work(&share, 10, Duration::from_secs(4)).await);
        assert!(*share.paused_until.lock() <= Instant::now() + LONGEST_PAUSE);
    }

    #[tokio::test]
    async fn work_that_is_larger_than_the_share_runs_alone() {
        let share = Share::new(10, Arc::default());
        let large = share.acquire(1000).await.unwrap();
        assert!(share.acquire(1).await.is_none());
        drop(large);
        assert!(share.acquire(1).await.is_some());
    }
}
