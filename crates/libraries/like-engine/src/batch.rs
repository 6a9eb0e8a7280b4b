//! Collects requests into batches, and detects overload.
//!
//! Requests that arrive while one batch is being processed form the next. There is no timer, so a
//! single request is never delayed.
//!
//! A queue is overloaded when many requests remain after a full batch has been taken, and that batch
//! had waited long. New requests are then refused before they are parsed, which leaves the CPU to
//! those that can still be answered in time. Time spent waiting for a cold item or for the broker
//! does not count.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use like_redis::RedisConnection;
use like_runtime::telemetry::metrics::Histogram;
use tokio::{
    sync::{mpsc, oneshot},
    time::Instant,
};

use crate::{error::Unavailable, metrics::METRICS};

/// The most sets that one request writes or reads. A request is never split across batches, which
/// keeps its writes in order.
pub const MAX_REQUEST_SETS: usize = 1000;
const QUEUE_CAPACITY: usize = 32_768;
const LONG_WAIT: Duration = Duration::from_millis(100);
/// The requests that pile up during one pause of a store are cleared within this time.
const GRACE: Duration = Duration::from_millis(50);
/// Fewer requests than this are never overload, however large they are. They come from callers such
/// as imports, which wait for each reply and so slow down by themselves.
const MANY: usize = 32;

pub type Reply<A> = oneshot::Sender<Result<A, Unavailable>>;

pub struct Request<Q, A> {
    pub body: Q,
    pub reply: Reply<A>,
    queued: Instant,
}

pub type Sender<Q, A> = mpsc::Sender<Request<Q, A>>;
pub type Receiver<Q, A> = mpsc::Receiver<Request<Q, A>>;

pub fn channel<Q, A>() -> (Sender<Q, A>, Receiver<Q, A>) {
    mpsc::channel(QUEUE_CAPACITY)
}

/// Sends a request to a task and waits for the reply. A task ends, and drops its requests, only when
/// Redis fails or the epoch is over.
pub async fn ask<Q, A>(task: &Sender<Q, A>, body: Q) -> Result<A, Unavailable> {
    let ((reply, answer), queued) = (oneshot::channel(), Instant::now());
    let request = Request {
        body,
        reply,
        queued,
    };
    if let Err(mpsc::error::TrySendError::Full(_)) = task.try_send(request) {
        return Err(Unavailable::Overloaded);
    }
    answer.await.unwrap_or(Err(Unavailable::Redis))
}

/// Counts the overloaded queues of one kind, over all partitions.
#[derive(Clone, Default)]
pub struct Overload(Arc<AtomicUsize>);

impl Overload {
    pub fn is_on(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }
}

pub struct Batcher<Q, A> {
    requests: Receiver<Q, A>,
    /// `None` for a queue that waits for Postgres, which must not shed requests that do not need it.
    overload: Option<Overload>,
    /// Since when every batch has left many requests waiting long.
    backed_up_since: Option<Instant>,
    is_overloaded: bool,
    sizes: Histogram,
    waits: Histogram,
}

impl<Q, A> Batcher<Q, A> {
    pub fn new(name: &str, requests: Receiver<Q, A>, overload: Option<Overload>) -> Self {
        Self {
            requests,
            overload,
            backed_up_since: None,
            is_overloaded: false,
            sizes: METRICS.batch_size.with_label_values(&[name]),
            waits: METRICS.queue_seconds.with_label_values(&[name]),
        }
    }

    /// Waits for a request, and takes those behind it that fit. Skips any whose caller has gone.
    pub async fn next(&mut self, sets: impl Fn(&Q) -> usize) -> Option<Vec<Request<Q, A>>> {
        let (mut batch, mut total) = (Vec::new(), 0);
        while total <= RedisConnection::MAX_BATCH - MAX_REQUEST_SETS {
            let request = match self.requests.try_recv() {
                Ok(request) => request,
                Err(_) if batch.is_empty() => {
                    self.update_overload(false);
                    self.requests.recv().await?
                }
                Err(_) => break,
            };
            if !request.reply.is_closed() {
                total += sets(&request.body).max(1);
                batch.push(request);
            }
        }
        let waited = batch.first()?.queued.elapsed();
        self.update_overload(waited > LONG_WAIT && self.requests.len() >= MANY);
        self.sizes.observe(total as f64);
        self.waits.observe(waited.as_secs_f64());
        Some(batch)
    }

    fn update_overload(&mut self, is_backed_up: bool) {
        let since = is_backed_up.then(|| self.backed_up_since.unwrap_or_else(Instant::now));
        let is_overloaded = since.is_some_and(|since| since.elapsed() >= GRACE);
        match (&self.overload, self.is_overloaded, is_overloaded) {
            (Some(queues), false, true) => drop(queues.0.fetch_add(1, Ordering::Relaxed)),
            (Some(queues), true, false) => drop(queues.0.fetch_sub(1, Ordering::Relaxed)),
            _ => {}
        }
        (self.backed_up_since, self.is_overloaded) = (since, is_overloaded);
    }
}

impl<Q, A> Drop for Batcher<Q, A> {
    fn drop(&mut self) {
        self.update_overload(false);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// So that no pause of the test makes a new request an old one.
    const AHEAD: Duration = Duration::from_secs(3600);

    /// A queue of requests that are their own sizes, and their callers. One of size 0 has no caller.
    fn queue(
        overload: &Overload,
        queued: Instant,
        sizes: &[usize],
    ) -> (Batcher<usize, ()>, impl Sized + use<>) {
        let ((sender, requests), mut callers) = (channel(), Vec::new());
        for &body in sizes {
            let (reply, caller) = oneshot::channel();
            assert!(
                sender
                    .try_send(Request {
                        body,
                        reply,
                        queued
                    })
                    .is_ok()
            );
            callers.extend((body > 0).then_some(caller));
        }
        let mut queue = Batcher::new("test", requests, Some(overload.clone()));
        queue.backed_up_since = Some(Instant::now() - GRACE);
        (queue, (sender, callers))
    }

    fn take(queue: &mut Batcher<usize, ()>) -> bool {
        queue.next(|size| *size).now_or_never().is_some()
    }

    #[test]
    fn many_requests_that_have_waited_long_are_overload_until_few_are_left() {
        let overload = Overload::default();
        let (mut queue, _callers) = queue(&overload, Instant::now() - 2 * LONG_WAIT, &[1000; 40]);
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
            let (mut queue, _callers) = queue(&overload, queued, sizes);
            while take(&mut queue) {
                assert!(!overload.is_on());
            }
        }
    }

    #[test]
    fn what_one_pause_has_piled_up_is_no_overload() {
        let overload = Overload::default();
        let (mut queue, _callers) = queue(&overload, Instant::now() - 2 * LONG_WAIT, &[20; 500]);
        queue.backed_up_since = Some(Instant::now() + AHEAD);
        while take(&mut queue) {
            assert!(!overload.is_on());
        }
        assert_eq!(queue.backed_up_since, None);
    }

    #[test]
    fn overload_ends_when_the_callers_have_gone_or_the_epoch_ends() {
        let (overload, old) = (Overload::default(), Instant::now() - 2 * LONG_WAIT);
        let sizes = [[1000; 3].as_slice(), &[0; MANY]].concat();
        let (mut abandoned, _callers) = queue(&overload, old, &sizes);
        assert!(take(&mut abandoned) && overload.is_on());
        assert!(!take(&mut abandoned) && !overload.is_on());

        let (mut ended, _callers) = queue(&overload, old, &sizes);
        assert!(take(&mut ended) && overload.is_on());
        drop(ended);
        assert!(!overload.is_on());
    }
}
