//! The engine's counters and histograms.

use std::sync::LazyLock;

use like_runtime::telemetry::metrics::{
    Histogram, IntCounter, SECONDS, SIZES, counter, counters, histograms,
};
use prometheus::HistogramVec;

pub struct Metrics {
    pub batch_size: HistogramVec,
    pub queue_seconds: HistogramVec,
    pub cold_reads: IntCounter,
    pub small: Loads,
    pub large: Loads,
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
    }
});
