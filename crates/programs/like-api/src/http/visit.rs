//! What is noted of each request: its id, its metrics, its log line and its span.
//!
//! None of them holds the path or the query, whose ids an erasure could not remove from there.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use actix_web::{
    HttpResponse,
    dev::RequestHead,
    http::header::{CACHE_CONTROL, HeaderName, HeaderValue},
};
use like_runtime::telemetry::Alarm;
use like_wire::{Access, Route};
use parking_lot::Mutex;
use tracing::{Level, Span};

use super::{Api, Refusal, auth::Caller};
use crate::metrics::{self, Labels};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_ID_BYTES: usize = 128;
/// `RUST_LOG=requests=debug` logs every request.
const TARGET: &str = "requests";

static UNAVAILABLE: LazyLock<Mutex<Alarm>> = LazyLock::new(|| Mutex::new(Alarm::new(TARGET)));

pub struct Visit<'a> {
    started: Instant,
    id: HeaderValue,
    pub route: Option<&'static Route>,
    key: &'a str,
}

impl<'a> Visit<'a> {
    pub fn begin(request: &RequestHead) -> Self {
        let is_fit = |id: &&HeaderValue| {
            (1..=MAX_ID_BYTES).contains(&id.len()) && id.as_bytes().iter().all(u8::is_ascii_graphic)
        };
        let given = request.headers().get(REQUEST_ID).filter(is_fit);
        Self {
            started: Instant::now(),
            id: given.cloned().unwrap_or_else(new_id),
            route: None,
            key: "(none)",
        }
    }

    pub fn is_by(&mut self, caller: &Caller<'a>) {
        match caller {
            Caller::Key(key) => self.key = &key.name,
            Caller::User(_) => self.key = "(end user)",
            Caller::Anonymous => {}
        }
    }

    fn id(&self) -> &str {
        self.id.to_str().unwrap_or_default()
    }

    /// Puts the id on what is logged within it, at any level.
    pub fn span(&self) -> Span {
        tracing::error_span!(target: TARGET, "request", request_id = self.id())
    }

    pub fn end(
        self,
        api: &Api,
        request: &RequestHead,
        result: Result<HttpResponse, Refusal>,
    ) -> HttpResponse {
        let took = self.started.elapsed();
        let status = (result.as_ref()).map_or_else(Refusal::status, HttpResponse::status);
        let labels = Labels {
            route: self.route,
            key: self.key,
            status: status.as_u16(),
        };
        if api.scrapes.is_some() {
            metrics::count_request(labels, took);
        }
        // Probes and scrapes would drown the rest.
        if self.route.is_none_or(|route| route.access != Access::Open) {
            let failure = result.as_ref().err().filter(|_| status.is_server_error());
            let cause = failure.map(Refusal::cause);
            self.log(labels, took, cause);
            if let Some(traces) = &api.traces {
                traces.record(request.headers(), self.id(), labels, took, cause);
            }
        }
        let mut response = result.unwrap_or_else(|refusal| refusal.response(self.id()));
        let headers = response.headers_mut();
        headers.insert(REQUEST_ID, self.id);
        // Only the documentation, which is the same for every caller, sets its own.
        if !headers.contains_key(CACHE_CONTROL) {
            headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
        response
    }

    /// Only a 503's cause is logged: that of another refusal may quote the caller.
    fn log(&self, labels: Labels<'_>, took: Duration, cause: Option<&str>) {
        let [method, route] = labels.method_and_route();
        let Labels { key, status, .. } = labels;
        if let Some(cause) = cause
            && UNAVAILABLE.lock().is_due(cause, self.started)
        {
            let _span = self.span().entered();
            tracing::warn!(target: TARGET, method, route, key, "requests get {status}: {cause}");
        }
        if tracing::enabled!(target: TARGET, Level::DEBUG) {
            let (_span, seconds) = (self.span().entered(), took.as_secs_f64());
            tracing::debug!(target: TARGET, method, route, key, status, seconds, cause, "answered");
        }
    }
}

fn new_id() -> HeaderValue {
    let mut digits = [0; uuid::fmt::Simple::LENGTH];
    let id = uuid::Uuid::from_u128(rand::random()).simple();
    HeaderValue::from_str(id.encode_lower(&mut digits)).expect("hexadecimal digits fit a header")
}
