use std::sync::{Arc, LazyLock};

use actix_web::{
    App, HttpResponse, HttpServer,
    dev::Server,
    http::{KeepAlive, header::CACHE_CONTROL},
    middleware::DefaultHeaders,
    web,
};
use like_runtime::{
    Config, open_files,
    telemetry::metrics::{CONTENT_TYPE, Page},
};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::metrics::METRICS;

pub fn serve(
    config: &Config,
    ready: watch::Receiver<bool>,
    stop: CancellationToken,
) -> std::io::Result<Server> {
    LazyLock::force(&METRICS);
    let page = (config.metrics).then(|| Arc::new(Page::new("counter-consumer")));
    let app = move || {
        let (ready, stop) = (ready.clone(), stop.clone());
        let readiness = move || {
            let response = if *ready.borrow() && !stop.is_cancelled() {
                HttpResponse::Ok().body("ready\n")
            } else {
                HttpResponse::ServiceUnavailable().body("not ready\n")
            };
            std::future::ready(response)
        };
        let page = page.clone();
        let metrics = move || {
            std::future::ready(match &page {
                Some(page) => HttpResponse::Ok()
                    .content_type(CONTENT_TYPE)
                    .body(page.text(Vec::new)),
                None => HttpResponse::NotFound().body("the setting `metrics` is false\n"),
            })
        };
        App::new()
            .wrap(DefaultHeaders::new().add((CACHE_CONTROL, "no-store")))
            .route("/healthz", web::get().to(async || "ok\n"))
            .route("/readyz", web::get().to(readiness))
            .route("/metrics", web::get().to(metrics))
    };
    Ok(HttpServer::new(app)
        .workers(1)
        // Half of the open files stay free for the stores, and no idle caller holds one.
        .max_connections(open_files::raise_limit() / 2)
        .keep_alive(KeepAlive::Disabled)
        // An idle HTTP/2 connection would stay open.
        .auto_h2c(false)
        .disable_signals()
        .bind(&config.consumer_listen)?
        .run())
}
