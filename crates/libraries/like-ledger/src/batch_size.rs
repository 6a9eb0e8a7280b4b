//! The size of a batch that has to fit a time limit, on a Postgres of unknown speed.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::{Duration, Instant},
};

use crate::Result;

/// Shrinks after a timeout, and grows again while batches take less than the target.
///
/// A slow batch that succeeds does not shrink it. Its time may be latency, which smaller batches
/// would only pay more often.
#[derive(Debug)]
pub struct BatchSize {
    size: AtomicUsize,
    largest: usize,
    target: Duration,
}

impl BatchSize {
    /// `target` should be well under the time limit of a batch.
    pub const fn new(first: usize, largest: usize, target: Duration) -> Self {
        Self {
            size: AtomicUsize::new(first),
            largest,
            target,
        }
    }

    pub fn get(&self) -> usize {
        self.size.load(Relaxed)
    }

    /// Runs a batch of `size` rows, which is normally [`Self::get`], and learns from how it went.
    pub async fn measure<T>(
        &self,
        size: usize,
        batch: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let started = Instant::now();
        let result = batch.await;
        match &result {
            Ok(_) => self.grow(size, started.elapsed()),
            Err(error) if error.is_timeout() => self.shrink(size),
            Err(_) => {}
        }
        result
    }

    /// A batch of `size` rows succeeded in this time.
    pub fn grow(&self, size: usize, took: Duration) {
        let would_fit = (size as f64 * self.target.div_duration_f64(took)) as usize;
        let next = would_fit.min(2 * size).min(self.largest);
        self.size.fetch_max(next, Relaxed);
    }

    /// A batch of `size` rows timed out.
    pub fn shrink(&self, size: usize) {
        self.size.fetch_min((size / 4).max(1), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The size after 40 batches with a limit of 10 s and a target of 4 s.
    fn settled(first: usize, latency_ms: u64, row_ms: u64) -> usize {
        let size = BatchSize::new(first, 100_000, Duration::from_secs(4));
        for _ in 0..40 {
            match latency_ms + row_ms * size.get() as u64 {
                10_000.. => size.shrink(size.get()),
                took => size.grow(size.get(), Duration::from_millis(took)),
            }
        }
        size.get()
    }

    #[test]
    fn batches_shrink_until_they_fit_and_grow_while_there_is_time() {
        assert_eq!(settled(100_000, 0, 125), 32);
        assert_eq!(settled(1, 5, 0), 100_000);
    }

    #[test]
    fn latency_alone_does_not_shrink_a_batch() {
        assert_eq!(settled(1000, 6000, 0), 1000);
    }
}
