//! Lets pages of the listed origins call the API from a browser.
//!
//! Cookies are never allowed: a caller shows who they are with a token alone.

use actix_web::{
    HttpResponse,
    dev::RequestHead,
    http::{
        Method,
        header::{self, HeaderValue, ORIGIN},
    },
};
use like_runtime::config::Cors;

use super::{Refusal, auth::forbidden};

const METHODS: &str = "GET, PUT, DELETE, POST";
const HEADERS: &str =
    "Authorization, Content-Type, Idempotency-Key, X-Request-Id, traceparent, tracestate";
/// The longest that Chromium keeps a preflight's answer.
const MAX_AGE_SECONDS: &str = "7200";

pub fn is_preflight(request: &RequestHead) -> bool {
    request.method == Method::OPTIONS
        && (request.headers()).contains_key(header::ACCESS_CONTROL_REQUEST_METHOD)
}

/// The answer is the same for every path, so that a page can read a 404 or a 405 too.
pub fn preflight(cors: Option<&Cors>, request: &RequestHead) -> Result<HttpResponse, Refusal> {
    if cors.and_then(|cors| listed_origin(cors, request)).is_none() {
        return Err(forbidden("Origin", "is not one of cors.origins"));
    }
    Ok(HttpResponse::NoContent()
        .insert_header((header::ACCESS_CONTROL_ALLOW_METHODS, METHODS))
        .insert_header((header::ACCESS_CONTROL_ALLOW_HEADERS, HEADERS))
        .insert_header((header::ACCESS_CONTROL_MAX_AGE, MAX_AGE_SECONDS))
        .finish())
}

/// Lets a listed origin read this response, which may be a refusal.
pub fn share(cors: &Cors, request: &RequestHead, response: &mut HttpResponse) {
    let headers = response.headers_mut();
    // A cache must not hand a page the response that was made for another caller.
    headers.insert(header::VARY, HeaderValue::from_static("Origin"));
    if let Some(origin) = listed_origin(cors, request) {
        headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin.clone());
        let exposed = HeaderValue::from_static("Retry-After, X-Request-Id");
        headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
    }
}

fn listed_origin<'a>(cors: &Cors, request: &'a RequestHead) -> Option<&'a HeaderValue> {
    let origin = request.headers().get(ORIGIN)?;
    (cors.origins().iter().any(|listed| origin == listed)).then_some(origin)
}
