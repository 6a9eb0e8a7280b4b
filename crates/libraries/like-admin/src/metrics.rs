//! The counters of jobs and of the column sweep.

use std::sync::LazyLock;

use like_runtime::telemetry::metrics::{IntCounter, counters};
use prometheus::IntCounterVec;

pub struct Metrics {
    pub jobs_done: IntCounter,
    pub jobs_failed: IntCounter,
    pub corrections: IntCounterVec,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let jobs = counters(
        "likes_jobs_ended_total",
        "Jobs whose last step this process took",
        &["state"],
    );
    Metrics {
        jobs_done: jobs.with_label_values(&["done"]),
        jobs_failed: jobs.with_label_values(&["failed"]),
        corrections: counters(
            "likes_column_corrections_total",
            "ColumnPage that this process's sweep found wrong, and had written again",
            &["sink"],
        ),
    }
});
