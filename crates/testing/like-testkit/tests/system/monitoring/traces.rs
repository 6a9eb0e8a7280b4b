//! Spans reach a collector, as part of the caller's trace.

use std::sync::{Arc, Mutex};

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use like_testkit::{Installation, Port, eventually};
use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{KeyValue, any_value::Value},
    trace::v1::{Span, span::SpanKind, status::StatusCode},
};
use prost::Message;
use reqwest::Method;

use super::{EDGE, with_headers};
use crate::status::logs;

const TRACE: &str = "0123456789abcdef0123456789abcdef";
const PARENT: &str = "00000000000000aa";
const API_KEY: &str = "the-collectors-own-secret";

/// Keeps the spans that come with [`API_KEY`], each with its service's name.
struct Collector {
    port: Port,
    spans: Arc<Mutex<Vec<(String, Span)>>>,
}

impl Collector {
    fn new() -> Self {
        Self {
            port: Port::reserve().unwrap(),
            spans: Arc::default(),
        }
    }

    fn start(&self) {
        let spans = self.spans.clone();
        let take = move |request: HttpRequest, body: web::Bytes| {
            if (request.headers().get("api-key")).is_none_or(|key| key != API_KEY) {
                return std::future::ready(HttpResponse::Unauthorized().finish());
            }
            for of in ExportTraceServiceRequest::decode(body)
                .unwrap()
                .resource_spans
            {
                let service = attribute(&of.resource.unwrap().attributes, "service.name");
                let all = of.scope_spans.into_iter().flat_map(|scope| scope.spans);
                (spans.lock().unwrap()).extend(all.map(|span| (service.clone(), span)));
            }
            std::future::ready(HttpResponse::Ok().finish())
        };
        let app = move || App::new().route("/v1/traces", web::post().to(take.clone()));
        let server = HttpServer::new(app).workers(1).disable_signals();
        tokio::spawn(server.bind(self.port.address()).unwrap().run());
    }

    async fn installation(&self, variables: &[(&str, &str)]) -> Installation {
        let mut likes = Installation::shared().prepare().await;
        let url = format!("http://user:{API_KEY}@{}", self.port.address());
        likes.apis[0]
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", url)
            .env("OTEL_EXPORTER_OTLP_HEADERS", format!("api-key={API_KEY}"))
            .env("NO_PROXY", "127.0.0.1");
        for (name, value) in variables {
            likes.apis[0].env(*name, *value);
        }
        likes
    }

    fn spans(&self) -> Vec<(String, Span)> {
        self.spans.lock().unwrap().clone()
    }
}

fn attribute(all: &[KeyValue], name: &str) -> String {
    let found = all.iter().find(|one| one.key == name);
    match found.and_then(|one| one.value.clone()?.value) {
        Some(Value::StringValue(text)) => text,
        Some(Value::IntValue(number)) => number.to_string(),
        other => panic!("{name} is {other:?}"),
    }
}

#[tokio::test]
async fn a_span_continues_the_callers_trace_and_is_sent_before_the_process_ends() {
    let collector = Collector::new();
    collector.start();
    let variables = [("OTEL_BSP_SCHEDULE_DELAY", "600000")];
    let mut likes = collector.installation(&variables).await;
    likes.apis[0].start().await;
    let api = likes.api(0);
    let like = async |id, traceparent: &str| {
        let headers = [
            ("x-request-id", id),
            ("traceparent", traceparent),
            ("tracestate", "a=b"),
        ];
        with_headers(&api, Method::PUT, "/v1/items/post/1/like/7654321", &headers).await
    };
    // No counter-consumer runs yet.
    like("early", "").await.problem(503);
    likes.start().await;
    like("child", &format!("00-{TRACE}-{PARENT}-01")).await.ok();
    like("unsampled", &format!("00-{TRACE}-{PARENT}-00"))
        .await
        .ok();
    like("root", "00-garbage").await.ok();
    likes.stop().await;

    let (services, spans): (Vec<_>, Vec<_>) = collector.spans().into_iter().unzip();
    let id = |span: &Span| attribute(&span.attributes, "likes.request_id");
    assert_eq!(
        spans.iter().map(id).collect::<Vec<_>>(),
        ["early", "child", "root"]
    );
    assert_eq!(services, ["like-api"; 3]);
    let [early, child, root] = &spans[..] else {
        unreachable!()
    };
    assert_eq!(hex::encode(&child.trace_id), TRACE);
    assert_eq!(hex::encode(&child.parent_span_id), PARENT);
    assert_eq!(
        (&*child.trace_state, child.kind()),
        ("a=b", SpanKind::Server)
    );
    assert_eq!(child.name, format!("PUT {EDGE}"));
    let named = ["http.route", "http.response.status_code", "likes.key"];
    let named = named.map(|name| attribute(&child.attributes, name));
    assert_eq!(named, [EDGE, "200", "test"]);
    assert!(child.start_time_unix_nano < child.end_time_unix_nano);
    assert!(!format!("{:?}", child.attributes).contains("7654321"));
    assert!(root.parent_span_id.is_empty() && root.trace_id != child.trace_id);
    let code = |span: &Span| span.status.clone().unwrap_or_default().code();
    assert_eq!(
        [code(early), code(child)],
        [StatusCode::Error, StatusCode::Unset]
    );
}

#[tokio::test]
async fn a_collector_that_is_away_fails_no_request_and_is_reported_once_without_its_secret() {
    let collector = Collector::new();
    let variables = [
        ("OTEL_BSP_SCHEDULE_DELAY", "10"),
        ("OTEL_SERVICE_NAME", "hearts"),
        ("RUST_LOG", "trace"),
    ];
    let mut likes = collector.installation(&variables).await;
    likes.start().await;
    let api = likes.api(0);
    for user in 0..50 {
        api.like("post", 1, user).await.ok();
    }
    logs(&likes.apis[0], &["WARN", "sending traces"]).await;
    collector.start();
    let (service, _) = eventually("a span", || async {
        api.like("post", 1, 1).await.ok();
        collector.spans().pop()
    })
    .await;
    assert_eq!(service, "hearts");
    logs(&likes.apis[0], &["sending traces", "working"]).await;
    let log = likes.apis[0].log();
    assert_eq!(log.matches("sending traces").count(), 2);
    assert!(!log.contains(API_KEY));
}

#[tokio::test]
async fn the_standard_variables_turn_traces_off_and_a_wrong_one_is_named() {
    let collector = Collector::new();
    collector.start();
    let off = [
        ("OTEL_SDK_DISABLED", "true"),
        ("OTEL_TRACES_EXPORTER", "none"),
        ("OTEL_TRACES_SAMPLER", "always_off"),
    ];
    for variable in off {
        let mut likes = collector.installation(&[variable]).await;
        likes.apis[0].start().await;
        likes.api(0).get("/nowhere").await.problem(404);
        likes.stop().await;
        assert_eq!(collector.spans(), []);
    }
    let wrong = [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
        ("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "5s"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", API_KEY),
    ];
    for variable in wrong {
        let said = collector.installation(&[variable]).await.apis[0]
            .refusal()
            .await;
        assert!(
            said.contains(variable.0) && !said.contains(API_KEY),
            "{said}"
        );
    }
}
