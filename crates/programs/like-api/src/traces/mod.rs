//! One span for each request, sent over OTLP when the standard variables name a collector.
//!
//! The engine handles requests in batches, and a batch belongs to no single trace. So a span has no
//! children, and is created when the reply is ready.

mod transport;

use std::time::{Duration, SystemTime};

use actix_web::http::header::HeaderMap;
use anyhow::{Context as _, ensure};
use opentelemetry::{
    Context, Key, KeyValue,
    propagation::{Extractor, TextMapPropagator},
    trace::{Span, SpanKind, Status, Tracer, TracerProvider},
};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{SdkTracer, SdkTracerProvider},
};
use url::Url;

use crate::metrics::Labels;
use transport::Transport;

const PROGRAM: &str = env!("CARGO_PKG_NAME");
/// What W3C Trace Context asks a service to pass on of `tracestate`.
const MAX_HEADER_BYTES: usize = 512;
const DEFAULT_TIMEOUT_MS: u64 = 10_000;
const FLUSH_LIMIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Finds an exporter's setting, and returns its name and value. One for traces overrides a general one.
fn setting(name: &str) -> Option<(String, String)> {
    ["TRACES_", ""].into_iter().find_map(|signal| {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}{name}");
        variable(&name).map(|value| (name, value))
    })
}

impl Traces {
    pub fn from_environment(config: &like_runtime::Config) -> anyhow::Result<Option<Self>> {
        let is = |name, word| variable(name).is_some_and(|value| value.eq_ignore_ascii_case(word));
        let is_off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
        let Some((name, endpoint)) = setting("ENDPOINT").filter(|_| !is_off) else {
            return Ok(None);
        };
        // The value is not quoted: it may hold a password.
        let is_http = |url: Url| matches!(url.scheme(), "http" | "https");
        ensure!(
            endpoint.parse().is_ok_and(is_http) && endpoint.parse::<http::Uri>().is_ok(),
            "{name}: must be an http or https URL, such as http://collector:4318"
        );
        if let Some((name, protocol)) = setting("PROTOCOL") {
            ensure!(
                protocol.eq_ignore_ascii_case("http/protobuf"),
                "{name}: is {protocol:?}, but only http/protobuf is spoken, usually on port 4318"
            );
        }
        let timeout = match setting("TIMEOUT") {
            Some((name, text)) => (text.parse())
                .with_context(|| format!("{name}: must be a number of milliseconds"))?,
            None => DEFAULT_TIMEOUT_MS,
        };
        let exporter = SpanExporter::builder()
            .with_http()
            .with_http_client(Transport::new(
                Duration::from_millis(timeout),
                config.private_ca()?,
            )?)
            .build()
            .context("OTEL_EXPORTER_OTLP_*")?;
        let provider = SdkTracerProvider::builder()
            .with_resource(resource())
            .with_batch_exporter(exporter)
            .build();
        let tracer = provider.tracer(PROGRAM);
        Ok(Some(Self { provider, tracer }))
    }

    /// The caller's span, from the request's `traceparent` header.
    pub fn parent(headers: &HeaderMap) -> Context {
        TraceContextPropagator::new().extract_with_context(&Context::new(), &Headers(headers))
    }

    pub fn record(
        &self,
        parent: &Context,
        request_id: &str,
        labels: Labels<'_>,
        took: Duration,
        failure: Option<&str>,
    ) {
        let [method, route] = labels.method_and_route();
        let name = (labels.route).map_or("HTTP".into(), |_| format!("{method} {route}"));
        let mut span = (self.tracer.span_builder(name))
            .with_kind(SpanKind::Server)
            .with_start_time(SystemTime::now() - took)
            .start_with_context(&self.tracer, parent);
        if !span.is_recording() {
            return;
        }
        span.set_attributes([
            KeyValue::new("http.response.status_code", i64::from(labels.status)),
            KeyValue::new("likes.key", labels.key.to_owned()),
            KeyValue::new("likes.request_id", request_id.to_owned()),
        ]);
        if labels.route.is_some() {
            span.set_attribute(KeyValue::new("http.request.method", method));
            span.set_attribute(KeyValue::new("http.route", route));
        }
        if let Some(cause) = failure {
            span.set_status(Status::error(cause.to_owned()));
        }
    }

    /// Sends the buffered spans, unless the collector is slow.
    pub async fn flush(self) {
        // The shutdown blocks, so it must not run on this runtime, which does the sending.
        let flush = move || self.provider.shutdown_with_timeout(FLUSH_LIMIT);
        let _ = tokio::task::spawn_blocking(flush).await;
    }
}

/// The variables may name the service. Without them the SDK would say `unknown_service:like-api`.
fn resource() -> Resource {
    let name = (Resource::builder().build()).get(&Key::from_static_str("service.name"));
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let resource = Resource::builder().with_attribute(version);
    match name.filter(|name| !name.as_str().starts_with("unknown_service")) {
        Some(name) => resource.with_service_name(name).build(),
        None => resource.with_service_name(PROGRAM).build(),
    }
}

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        let value = self.0.get(name)?;
        value
            .to_str()
            .ok()
            .filter(|_| value.len() <= MAX_HEADER_BYTES)
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|name| name.as_str()).collect()
    }
}
