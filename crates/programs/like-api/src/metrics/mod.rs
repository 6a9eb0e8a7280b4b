//! What `/metrics` shows: what this process has done, and the status as gauges.
//!
//! Every label's values come from the code or the configuration, never from a request.

mod gauges;
mod requests;

use std::{
    sync::{Arc, LazyLock},
    time::{Duration, Instant},
};

use actix_web::web::Bytes;
use like_runtime::telemetry::metrics::{
    Histogram, IntCounter, Page, SECONDS, SIZES, counter, counters, histograms,
};
use like_wire::Status;
use parking_lot::Mutex;
use prometheus::{HistogramVec, IntCounterVec};
use tokio::time::timeout;

use crate::{likes::Likes, status::status};
pub use requests::{Labels, count_request, count_unavailable};

/// Scrapes ask the stores for the status at most this often, and one at a time.
const ASK_EVERY: Duration = Duration::from_secs(2);
/// A scrape waits no longer for a silent store. The next one shows what was found.
const WAIT: Duration = Duration::from_secs(1);

pub struct Metrics {
    pub batch_size: HistogramVec,
    pub queue_seconds: HistogramVec,
    pub cold_reads: IntCounter,
    pub small: Loads,
    pub large: Loads,
    pub jobs_done: IntCounter,
    pub jobs_failed: IntCounter,
    pub corrections: IntCounterVec,
}

pub struct Loads {
    pub sets: IntCounter,
    pub seconds: Histogram,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let sets = counters(
        "likes_cold_loads_total",
        "Sets loaded from the ledger into Redis",
        &["size"],
    );
    let seconds = histograms(
        "likes_cold_load_duration_seconds",
        "How long it took to load one large set, or one query's small sets",
        &["size"],
        SECONDS,
    );
    let loads = |size| Loads {
        sets: sets.with_label_values(&[size]),
        seconds: seconds.with_label_values(&[size]),
    };
    let jobs = counters(
        "likes_jobs_ended_total",
        "Jobs whose last step this process took",
        &["state"],
    );
    Metrics {
        batch_size: histograms(
            "likes_batch_size",
            "Sets written or read in each batch",
            &["queue"],
            SIZES,
        ),
        queue_seconds: histograms(
            "likes_batch_wait_seconds",
            "How long the oldest request of each batch waited for it",
            &["queue"],
            SECONDS,
        ),
        cold_reads: counter(
            "likes_cold_reads_total",
            "Reads of an item that went to the ledger",
        ),
        small: loads("small"),
        large: loads("large"),
        jobs_done: jobs.with_label_values(&["done"]),
        jobs_failed: jobs.with_label_values(&["failed"]),
        corrections: counters(
            "likes_column_corrections_total",
            "Rows that this process's sweep found wrong, and had written again",
            &["sink"],
        ),
    }
});

pub struct Scrapes {
    page: Page,
    /// The last status, and when it came.
    last: Arc<Mutex<Option<(Instant, Status)>>>,
    /// Held while the stores are asked.
    asking: Arc<tokio::sync::Mutex<()>>,
}

impl Scrapes {
    pub fn new() -> Self {
        // A counter that is first seen above zero shows no increase.
        LazyLock::force(&METRICS);
        Self {
            page: Page::new("like-api"),
            last: Arc::default(),
            asking: Arc::default(),
        }
    }

    pub async fn text(&self, likes: &Arc<Likes>) -> Bytes {
        let is_fresh = |(at, _): &(Instant, Status)| at.elapsed() < ASK_EVERY;
        if let Ok(turn) = self.asking.clone().try_lock_owned()
            && !self.last.lock().as_ref().is_some_and(is_fresh)
        {
            let (likes, last) = (likes.clone(), self.last.clone());
            tokio::spawn(async move {
                let status = status(&likes).await;
                *last.lock() = Some((Instant::now(), status));
                drop(turn);
            });
        }
        drop(timeout(WAIT, self.asking.lock()).await);
        self.page.text(|| match &*self.last.lock() {
            Some((at, status)) => gauges::of(status, at.elapsed(), &likes.instance.config),
            None => Vec::new(),
        })
    }
}
