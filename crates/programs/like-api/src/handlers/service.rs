//! Probes, metrics and documentation. These routes need no token, and ignore query parameters.

use std::sync::Arc;

use actix_web::{
    HttpResponse, Result,
    body::MessageBody,
    error::ErrorNotFound,
    get,
    http::{
        StatusCode,
        header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY},
    },
    web::Data,
};
use like_runtime::telemetry::metrics::CONTENT_TYPE;

use crate::{
    error::{ApiError, ApiResult},
    state::AppState,
};

/// People type keys into the page, so it may reach no other host, and no other page may frame it.
const DOCS_POLICY: &str =
    "default-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'";

/// Whether the process runs
#[utoipa::path(tag = "service", responses((status = OK, description = "OK", body = String)))]
#[get("/healthz")]
pub async fn get_health() -> HttpResponse {
    ok()
}

/// Whether it should be sent requests
#[utoipa::path(tag = "service", responses((status = OK, description = "OK", body = String)))]
#[get("/readyz")]
pub async fn get_readiness(state: Data<AppState>) -> ApiResult<HttpResponse> {
    // An outage does not end readiness: callers should see 503, not refused connections.
    let cause = if state.engine.stopping.has_begun() {
        "the service is stopping"
    } else if !state.engine.has_started() {
        "the service waits for its three stores and counter-consumer"
    } else {
        return Ok(ok());
    };
    Err(ApiError::unavailable(cause))
}

fn ok() -> HttpResponse {
    HttpResponse::Ok().content_type("text/plain").body("ok\n")
}

/// Metrics for Prometheus
#[utoipa::path(tag = "service", responses((status = OK, description = "OK", body = String)))]
#[get("/metrics")]
pub async fn get_metrics(state: Data<AppState>) -> ApiResult<HttpResponse> {
    let is_off = || ApiError::new(StatusCode::NOT_FOUND, "the setting `metrics` is false");
    let scrapes = state.scrapes.as_ref().ok_or_else(is_off)?;
    let text = scrapes.text(&state.admin, &state.engine.config).await;
    Ok(HttpResponse::Ok().content_type(CONTENT_TYPE).body(text))
}

/// This document
#[utoipa::path(tag = "service", responses((status = OK, description = "OK", body = Object)))]
#[get("/openapi.json")]
pub async fn get_openapi(state: Data<AppState>) -> HttpResponse {
    docs_file("application/json", state.spec.document.as_str())
}

/// This document as a page
#[utoipa::path(
    tag = "service",
    responses((status = OK, description = "OK", body = String, content_type = "text/html")),
)]
#[get("/docs")]
pub async fn get_docs() -> HttpResponse {
    docs_file("text/html; charset=utf-8", include_str!("docs.html"))
}

/// That page's style
#[utoipa::path(
    tag = "service",
    responses((status = OK, description = "OK", body = String, content_type = "text/css")),
)]
#[get("/docs/swagger-ui.css")]
pub async fn get_docs_style() -> Result<HttpResponse> {
    swagger_ui_file("text/css; charset=utf-8", "swagger-ui.css")
}

/// That page's script
#[utoipa::path(
    tag = "service",
    responses((status = OK, description = "OK", body = String, content_type = "text/javascript")),
)]
#[get("/docs/swagger-ui-bundle.js")]
pub async fn get_docs_script() -> Result<HttpResponse> {
    swagger_ui_file("text/javascript; charset=utf-8", "swagger-ui-bundle.js")
}

fn swagger_ui_file(content_type: &'static str, name: &str) -> Result<HttpResponse> {
    let file = utoipa_swagger_ui::serve(name, Arc::default())?;
    let file = file.ok_or_else(|| ErrorNotFound("Swagger UI has no such file"))?;
    Ok(docs_file(content_type, file.bytes))
}

fn docs_file(content_type: &'static str, body: impl MessageBody + 'static) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(content_type)
        .insert_header((CONTENT_SECURITY_POLICY, DOCS_POLICY))
        .insert_header((CACHE_CONTROL, "max-age=60"))
        .body(body)
}
