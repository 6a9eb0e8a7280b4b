//! What this process has done. How far behind the ledger and the sinks are comes from like-api,
//! which can still tell when no consumer runs.

use std::sync::LazyLock;

use like_runtime::telemetry::metrics::{
    Histogram, IntCounter, SECONDS, SIZES, counter, counters, histogram,
};
use prometheus::IntCounterVec;

pub struct Metrics {
    pub messages: Histogram,
    pub commit_seconds: Histogram,
    pub set_aside: IntCounter,
    pub rounds: IntCounterVec,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    messages: histogram(
        "likes_ledger_batch_messages",
        "Messages in each transaction of the ledger",
        SIZES,
    ),
    commit_seconds: histogram(
        "likes_ledger_commit_duration_seconds",
        "How long each transaction of the ledger took",
        SECONDS,
    ),
    set_aside: counter(
        "likes_ledger_unreadable_messages_total",
        "Messages that this process has set aside",
    ),
    rounds: counters(
        "likes_sink_rounds_total",
        "Rounds in which a sink wrote counts, or failed",
        &["sink", "result"],
    ),
});
