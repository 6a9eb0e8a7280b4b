//! The process's metrics, and their text for Prometheus.
//!
//! Counters and histogram buckets are atomic integers, so a sample takes no lock and no memory,
//! whether or not anybody scrapes.

use std::time::{Duration, Instant};

use bytes::Bytes;
use parking_lot::Mutex;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounterVec, IntGaugeVec, Opts, TextEncoder, core::Collector,
    proto::MetricFamily,
};

pub use prometheus::{Histogram, IntCounter};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";
/// Buckets for durations, from the quickest request to one that passes its deadline.
pub const SECONDS: &[f64] = &[
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0,
];
pub const SIZES: &[f64] = &[1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0];
/// Anyone may scrape, so the page is cached for this long.
const REUSE_FOR: Duration = Duration::from_secs(1);

fn register<M: Collector + Clone + 'static>(metric: prometheus::Result<M>) -> M {
    let metric = metric.expect("a metric's name and labels are valid");
    prometheus::register(Box::new(metric.clone())).expect("a metric is declared once");
    metric
}

pub fn counters(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register(IntCounterVec::new(Opts::new(name, help), labels))
}

pub fn counter(name: &str, help: &str) -> IntCounter {
    register(IntCounter::new(name, help))
}

pub fn histograms(name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> HistogramVec {
    let options = HistogramOpts::new(name, help).buckets(buckets.into());
    register(HistogramVec::new(options, labels))
}

pub fn histogram(name: &str, help: &str, buckets: &[f64]) -> Histogram {
    let options = HistogramOpts::new(name, help).buckets(buckets.into());
    register(Histogram::with_opts(options))
}

/// What `/metrics` answers. A process has one.
pub struct Page(Mutex<Option<(Instant, Bytes)>>);

impl Page {
    pub fn new(program: &str) -> Self {
        let options = Opts::new("likes_build_info", "1 for each running process");
        register(IntGaugeVec::new(options, &["program", "version"]))
            .with_label_values(&[program, env!("CARGO_PKG_VERSION")])
            .set(1);
        Self(Mutex::new(None))
    }

    /// The process's own metrics, followed by `more`.
    pub fn text(&self, more: impl FnOnce() -> Vec<MetricFamily>) -> Bytes {
        let mut last = self.0.lock();
        last.take_if(|(at, _)| at.elapsed() >= REUSE_FOR);
        let render = || {
            let mut families = prometheus::gather();
            families.extend(more());
            let text = TextEncoder::new().encode_to_string(&families);
            let text = text.expect("no gathered family is empty");
            (Instant::now(), text.into())
        };
        last.get_or_insert_with(render).1.clone()
    }
}
