//! Forms batches from a queue, and says when more arrives than can be carried.
//!
//! Overload is a queue that stands: many requests are left after a full batch has been taken, and
//! that batch had waited long. New requests are then refused before they are parsed, so the work
//! goes to those that can still be answered in time. A request that waits for anything else, such as
//! a cold load or the broker's confirm, is in no such queue.

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use like_redis::Session;
use like_runtime::telemetry::metrics::Histogram;
use tokio::{sync::mpsc, time::Instant};

use super::MAX_JOB;
use crate::metrics::METRICS;

const LONG_WAIT: Duration = Duration::from_millis(100);
/// What has piled up behind one pause of a store is gone within this time.
const LASTING: Duration = Duration::from_millis(50);
/// A few callers that each wait for their reply, as imports and other jobs do, slow down by
/// themselves, however large their requests are.
const MANY: usize = 32;

/// A job, and when it joined its queue.
pub type Queued<J> = (Instant, J);

/// How many of an instance's queues of one kind are standing.
#[derive(Default)]
pub struct Overload(AtomicUsize);

impl Overload {
    pub fn is_on(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }
}

pub struct Queue<'a, J> {
    jobs: mpsc::Receiver<Queued<J>>,
    overload: Option<&'a Overload>,
    /// Since when every batch has left many jobs waiting long.
    long_since: Option<Instant>,
    is_standing: bool,
    sizes: Histogram,
    waits: Histogram,
}

impl<'a, J> Queue<'a, J> {
    pub fn new(
        name: &str,
        jobs: mpsc::Receiver<Queued<J>>,
        overload: Option<&'a Overload>,
    ) -> Self {
        Self {
            jobs,
            overload,
            long_since: None,
            is_standing: false,
            sizes: METRICS.batch_size.with_label_values(&[name]),
            waits: METRICS.queue_seconds.with_label_values(&[name]),
        }
    }

    /// Waits for a job, and takes those behind it. `size` is 0 for one whose caller has gone.
    pub async fn next(&mut self, size: impl Fn(&J) -> usize) -> Option<Vec<J>> {
        let mut jobs = Vec::new();
        let (mut total, mut oldest) = (0, None);
        while total <= Session::MAX_BATCH - MAX_JOB {
            let (queued, job) = match self.jobs.try_recv() {
                Ok(job) => job,
                Err(_) if jobs.is_empty() => {
                    self.stand(false);
                    self.jobs.recv().await?
                }
                Err(_) => break,
            };
            if let size @ 1.. = size(&job) {
                total += size;
                oldest.get_or_insert(queued);
                jobs.push(job);
            }
        }
        let waited = oldest?.elapsed();
        self.stand(waited > LONG_WAIT && self.jobs.len() >= MANY);
        self.sizes.observe(total as f64);
        self.waits.observe(waited.as_secs_f64());
        Some(jobs)
    }

    fn stand(&mut self, is_long: bool) {
        self.long_since = is_long.then(|| self.long_since.unwrap_or_else(Instant::now));
        let is_standing = self
            .long_since
            .is_some_and(|since| since.elapsed() >= LASTING);
        match (self.overload, self.is_standing, is_standing) {
            (Some(queues), false, true) => drop(queues.0.fetch_add(1, Ordering::Relaxed)),
            (Some(queues), true, false) => drop(queues.0.fetch_sub(1, Ordering::Relaxed)),
            _ => {}
        }
        self.is_standing = is_standing;
    }
}

impl<J> Drop for Queue<'_, J> {
    fn drop(&mut self) {
        self.stand(false);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// So that no pause of the test makes a new job an old one.
    const AHEAD: Duration = Duration::from_secs(3600);

    /// A queue of jobs that are their own sizes.
    fn queue<'a>(
        overload: &'a Overload,
        queued: Instant,
        sizes: &[usize],
    ) -> (Queue<'a, usize>, mpsc::Sender<Queued<usize>>) {
        let (sender, jobs) = mpsc::channel(sizes.len());
        (sizes.iter()).for_each(|&size| sender.try_send((queued, size)).unwrap());
        let mut queue = Queue::new("test", jobs, Some(overload));
        queue.long_since = Some(Instant::now() - LASTING);
        (queue, sender)
    }

    fn take(queue: &mut Queue<'_, usize>) -> bool {
        queue.next(|size| *size).now_or_never().is_some()
    }

    #[test]
    fn many_requests_that_have_waited_long_are_overload_until_few_are_left() {
        let overload = Overload::default();
        let (mut queue, _sender) = queue(&overload, Instant::now() - 2 * LONG_WAIT, &[1000; 40]);
        let mut seen = Vec::new();
        while seen.len() < 4 && take(&mut queue) {
            seen.push(overload.is_on());
        }
        assert_eq!(seen, [true, true, false, false]);
    }

    #[test]
    fn a_burst_a_stall_or_a_few_large_requests_are_no_overload() {
        let (new, old) = (Instant::now() + AHEAD, Instant::now() - 20 * LONG_WAIT);
        for (queued, sizes) in [
            (new, &[1000; 200][..]),
            (old, &[1; 2000]),
            (old, &[1000; 32]),
        ] {
            let overload = Overload::default();
            let (mut queue, _sender) = queue(&overload, queued, sizes);
            while take(&mut queue) {
                assert!(!overload.is_on());
            }
        }
    }

    #[test]
    fn what_one_pause_has_piled_up_is_no_overload() {
        let overload = Overload::default();
        let (mut queue, _sender) = queue(&overload, Instant::now() - 2 * LONG_WAIT, &[20; 500]);
        queue.long_since = Some(Instant::now() + AHEAD);
        while take(&mut queue) {
            assert!(!overload.is_on());
        }
        assert_eq!(queue.long_since, None);
    }

    #[test]
    fn overload_ends_when_the_callers_have_gone_or_the_epoch_ends() {
        let (overload, old) = (Overload::default(), Instant::now() - 2 * LONG_WAIT);
        let sizes = [[1000; 3].as_slice(), &[0; MANY]].concat();
        let (mut abandoned, _sender) = queue(&overload, old, &sizes);
        assert!(take(&mut abandoned) && overload.is_on());
        assert!(!take(&mut abandoned) && !overload.is_on());

        let (mut ended, _sender) = queue(&overload, old, &sizes);
        assert!(take(&mut ended) && overload.is_on());
        drop(ended);
        assert!(!overload.is_on());
    }
}
