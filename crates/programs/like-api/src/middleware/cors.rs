//! Lets pages of the listed origins call the API from a browser.
//!
//! Cookies are never allowed: a caller proves who they are with a token alone.

use actix_cors::{Cors, CorsError};
use actix_web::{
    Result,
    body::MessageBody,
    dev::{ServiceRequest, ServiceResponse},
    http::{
        Method, StatusCode,
        header::{HeaderValue, VARY},
    },
    middleware::Next,
};
use like_runtime::Config;

use crate::error::ApiError;

/// The longest that Chromium caches the answer to a preflight.
const MAX_AGE_SECONDS: usize = 7200;

pub fn policy(config: &Config) -> Cors {
    let origins = config.cors.iter().flat_map(|cors| cors.origins());
    let origins: Vec<String> = origins.cloned().collect();
    Cors::default()
        .allowed_origin_fn(move |origin, _| origins.iter().any(|listed| origin == listed))
        .allowed_methods(["GET", "PUT", "DELETE", "POST"])
        .allowed_headers(["Authorization", "Content-Type", "Idempotency-Key"])
        .allowed_headers(["X-Request-Id", "traceparent", "tracestate"])
        .expose_headers(["Retry-After", "X-Request-Id"])
        .max_age(MAX_AGE_SECONDS)
        .disable_vary_header()
}

/// Gives actix-cors's answers to a preflight the statuses that the API documents: 204, or 403 with
/// a problem body.
pub async fn adapt_replies(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> Result<ServiceResponse> {
    let mut response = next.call(request).await?.map_into_boxed_body();
    let error = response.response().error();
    if let Some(error) = error.and_then(|error| error.as_error::<CorsError>()) {
        let error = match error {
            CorsError::MissingOrigin | CorsError::OriginNotAllowed => ApiError::unlisted_origin(),
            other => ApiError::new(StatusCode::FORBIDDEN, other),
        };
        response = response.error_response(error);
    } else if response.request().method() == Method::OPTIONS && response.status().is_success() {
        *response.response_mut().status_mut() = StatusCode::NO_CONTENT;
    }
    // A cache must not give a page the response that was made for another origin.
    (response.headers_mut()).insert(VARY, HeaderValue::from_static("Origin"));
    Ok(response)
}
