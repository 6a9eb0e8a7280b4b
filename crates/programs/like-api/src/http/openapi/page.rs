//! `/openapi.json`, and the page that shows it. All of it is built into the program.

use std::sync::LazyLock;

use actix_web::{
    HttpResponse,
    http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY},
};

/// People type keys into the page, so it may reach no other host, and no other page may frame it.
const POLICY: &str =
    "default-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'";

pub static DOCUMENT: LazyLock<String> = LazyLock::new(|| format!("{:#}\n", super::document()));

pub fn document() -> HttpResponse {
    file("application/json", &DOCUMENT)
}

pub fn html() -> HttpResponse {
    file("text/html; charset=utf-8", include_str!("docs.html"))
}

pub fn style() -> HttpResponse {
    let style = include_str!(concat!(env!("OUT_DIR"), "/swagger-ui.css"));
    file("text/css; charset=utf-8", style)
}

pub fn script() -> HttpResponse {
    let script = include_str!(concat!(env!("OUT_DIR"), "/swagger-ui-bundle.js"));
    file("text/javascript; charset=utf-8", script)
}

fn file(content_type: &'static str, text: &'static str) -> HttpResponse {
    HttpResponse::Ok()
        .content_type(content_type)
        .insert_header((CONTENT_SECURITY_POLICY, POLICY))
        .insert_header((CACHE_CONTROL, "max-age=60"))
        .body(text)
}
