//! Records each request: its id, its metrics, its log line and its trace span.
//!
//! None of them holds the path or the query, because an erasure could not remove ids from there.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use actix_web::{
    HttpMessage, HttpResponse, Result,
    body::{BoxBody, MessageBody},
    dev::{ServiceRequest, ServiceResponse},
    error::{ErrorInternalServerError, InternalError},
    http::header::{CACHE_CONTROL, HeaderName, HeaderValue},
    middleware::Next,
    web::Data,
};
use like_runtime::telemetry::Alarm;
use parking_lot::Mutex;
use tracing::{Instrument, Level, Span};

use crate::{
    credentials::Caller,
    error::ApiError,
    metrics::{self, Labels},
    route::{Access, Route},
    state::AppState,
    traces::Traces,
};

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
const MAX_ID_BYTES: usize = 128;
/// `RUST_LOG=requests=debug` logs every request.
const TARGET: &str = "requests";

static UNAVAILABLE: LazyLock<Mutex<Alarm>> = LazyLock::new(|| Mutex::new(Alarm::new(TARGET)));

/// Records the request, and puts its id on the reply.
pub async fn log_request(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> Result<ServiceResponse> {
    let log = RequestLog::begin(&request);
    match next.call(request).await {
        Ok(response) => {
            let (request, response) = response.map_into_boxed_body().into_parts();
            let route = log.state.spec.route_of(&request);
            let response = log.end(route, request.extensions().get(), response);
            Ok(ServiceResponse::new(request, response))
        }
        // Another middleware has failed, and the request is gone.
        Err(error) => {
            let response = log.end(None, None, HttpResponse::from_error(error));
            Err(InternalError::from_response("a middleware failed", response).into())
        }
    }
}

/// For the routes that start jobs or repair data. It puts the request's id on what the handler logs,
/// and runs the handler in its own task, so that a caller who disconnects does not interrupt it.
pub async fn in_own_task(request: ServiceRequest, next: Next<BoxBody>) -> Result<ServiceResponse> {
    let span = (request.extensions().get()).map_or_else(Span::none, RequestId::span);
    let handler = async move { next.call(request).await };
    let task = actix_web::rt::spawn(handler.instrument(span));
    task.await.map_err(ErrorInternalServerError)?
}

#[derive(Clone)]
struct RequestId(HeaderValue);

impl RequestId {
    /// The caller's own id if it is safe to log, or else a new one.
    fn of(request: &ServiceRequest) -> Self {
        let is_safe = |id: &&HeaderValue| {
            (1..=MAX_ID_BYTES).contains(&id.len()) && id.as_bytes().iter().all(u8::is_ascii_graphic)
        };
        if let Some(id) = request.headers().get(REQUEST_ID).filter(is_safe) {
            return Self(id.clone());
        }
        let mut digits = [0; uuid::fmt::Simple::LENGTH];
        let id = uuid::Uuid::from_u128(rand::random()).simple();
        Self(HeaderValue::from_str(id.encode_lower(&mut digits)).expect("digits fit a header"))
    }

    fn as_str(&self) -> &str {
        self.0.to_str().unwrap_or_default()
    }

    /// Puts the id on what is logged within it, at any level.
    fn span(&self) -> Span {
        tracing::error_span!(target: TARGET, "request", request_id = self.as_str())
    }
}

struct RequestLog {
    state: Data<AppState>,
    started: Instant,
    id: RequestId,
    trace_parent: Option<opentelemetry::Context>,
}

impl RequestLog {
    fn begin(request: &ServiceRequest) -> Self {
        let (state, id) = (AppState::of(request.request()), RequestId::of(request));
        request.extensions_mut().insert(id.clone());
        Self {
            state: state.clone(),
            started: Instant::now(),
            id,
            trace_parent: (state.traces.is_some()).then(|| Traces::parent(request.headers())),
        }
    }

    fn end(
        self,
        route: Option<&'static Route>,
        caller: Option<&Caller>,
        mut response: HttpResponse,
    ) -> HttpResponse {
        let (took, status) = (self.started.elapsed(), response.status());
        let error = (response.error()).and_then(|error| error.as_error::<ApiError>());
        let labels = Labels {
            route,
            key: caller.unwrap_or(&Caller::Anonymous).label(),
            status: status.as_u16(),
        };
        if self.state.scrapes.is_some() {
            metrics::count_request(labels, took);
        }
        // Probes and scrapes would drown the rest.
        if route.is_none_or(|route| route.access != Access::Open) {
            // Only the cause of a 503 is recorded, because that of a 4xx may quote the caller.
            let cause = (error.filter(|_| status.is_server_error())).map(ApiError::cause);
            self.log(labels, took, cause);
            if let (Some(traces), Some(parent)) = (&self.state.traces, &self.trace_parent) {
                traces.record(parent, self.id.as_str(), labels, took, cause);
            }
        }

        if let Some(problem) = error.map(|error| error.problem(Some(self.id.as_str()))) {
            let body = serde_json::to_vec(&problem).expect("a problem serializes into memory");
            response = response.set_body(body.boxed());
        }
        let headers = response.headers_mut();
        headers.insert(REQUEST_ID, self.id.0);
        // Only the documentation, which is the same for every caller, sets its own.
        if !headers.contains_key(CACHE_CONTROL) {
            headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
        }
        response
    }

    fn log(&self, labels: Labels<'_>, took: Duration, cause: Option<&str>) {
        let [method, route] = labels.method_and_route();
        let Labels { key, status, .. } = labels;
        if let Some(cause) = cause
            && UNAVAILABLE.lock().is_due(cause, self.started)
        {
            let _span = self.id.span().entered();
            tracing::warn!(target: TARGET, method, route, key, "requests get {status}: {cause}");
        }
        if tracing::enabled!(target: TARGET, Level::DEBUG) {
            let (_span, seconds) = (self.id.span().entered(), took.as_secs_f64());
            tracing::debug!(target: TARGET, method, route, key, status, seconds, cause, "answered");
        }
    }
}
