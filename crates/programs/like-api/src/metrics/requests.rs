//! Counts requests. Each thread keeps the series that it has used, so that a request hashes no
//! label text and takes no lock.

use std::{cell::RefCell, ptr, sync::LazyLock, time::Duration};

use foldhash::HashMap;
use like_engine::Unavailable;
use like_runtime::telemetry::metrics::{Histogram, IntCounter, SECONDS, counters, histograms};
use like_wire::word;
use prometheus::{HistogramVec, IntCounterVec};

use crate::route::Route;

static REQUESTS: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let labels = ["method", "route", "status", "key"];
    counters("likes_requests_total", "Requests answered", &labels)
});
static DURATIONS: LazyLock<HistogramVec> = LazyLock::new(|| {
    let help = "From a request's headers to its reply";
    let labels = ["method", "route"];
    histograms("likes_request_duration_seconds", help, &labels, SECONDS)
});
static UNAVAILABLE: LazyLock<IntCounterVec> = LazyLock::new(|| {
    let help = "Requests, and writes within a batch, that got 503";
    counters("likes_unavailable_total", help, &["cause"])
});

/// What a request is counted under.
#[derive(Clone, Copy)]
pub struct Labels<'a> {
    pub route: Option<&'static Route>,
    pub key: &'a str,
    pub status: u16,
}

impl Labels<'_> {
    /// The method and the path's template. Without a route, they would be the caller's own text.
    pub fn method_and_route(&self) -> [&'static str; 2] {
        (self.route).map_or(["(other)"; 2], |route| [&route.method, &route.path])
    }
}

type RouteAndStatus = (Option<*const Route>, u16);
/// A key's name and its series.
type KeySeries = (Box<str>, IntCounter, Histogram);

thread_local! {
    static SERIES: RefCell<HashMap<RouteAndStatus, Vec<KeySeries>>> = RefCell::default();
    static CAUSES: RefCell<HashMap<Unavailable, IntCounter>> = RefCell::default();
}

pub fn count_request(labels: Labels<'_>, took: Duration) {
    let Labels { route, key, status } = labels;
    let resolve = || {
        let [method, route] = labels.method_and_route();
        (
            key.into(),
            REQUESTS.with_label_values(&[method, route, &status.to_string(), key]),
            DURATIONS.with_label_values(&[method, route]),
        )
    };
    SERIES.with_borrow_mut(|known| {
        let keys = known.entry((route.map(ptr::from_ref), status)).or_default();
        let (_, requests, durations) = match keys.iter().position(|(name, ..)| **name == *key) {
            Some(place) => &keys[place],
            None => &*keys.push_mut(resolve()),
        };
        requests.inc();
        durations.observe(took.as_secs_f64());
    });
}

pub fn count_unavailable(why: Unavailable) {
    let resolve = || UNAVAILABLE.with_label_values(&[word(why)]);
    CAUSES.with_borrow_mut(|known| known.entry(why).or_insert_with(resolve).inc());
}
