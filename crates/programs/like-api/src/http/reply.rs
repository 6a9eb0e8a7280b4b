//! JSON replies and problem replies.

use std::{fmt::Display, time::Duration};

use actix_web::{
    HttpResponse,
    body::BoxBody,
    http::{
        StatusCode,
        header::{ALLOW, CONTENT_TYPE, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE},
    },
};
use like_engine::Unavailable;
use like_http::Fault;
use like_wire::Problem;
use serde::Serialize;

use crate::metrics;

/// A detail may quote the caller's text, which can be long.
const MAX_DETAIL_BYTES: usize = 400;

pub fn json(value: &impl Serialize) -> HttpResponse {
    json_bytes(to_vec(value))
}

pub fn json_bytes(body: Vec<u8>) -> HttpResponse {
    respond(StatusCode::OK, "application/json", body)
}

fn to_vec(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("a reply serializes into memory")
}

fn respond(status: StatusCode, content_type: &'static str, body: Vec<u8>) -> HttpResponse {
    let mut response = HttpResponse::with_body(status, BoxBody::new(body));
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

/// Cut at once, since a batch keeps its refusals while its other writes are made.
fn shorten(text: impl Display) -> String {
    let text = text.to_string();
    text[..text.floor_char_boundary(MAX_DETAIL_BYTES)].into()
}

/// A request that is not carried out, and why.
#[derive(Debug)]
pub struct Refusal {
    status: StatusCode,
    field: Option<String>,
    cause: String,
    /// The value of the header that goes with the status, where it varies.
    header: Option<HeaderValue>,
}

impl Refusal {
    pub fn new(status: StatusCode, cause: impl Display) -> Self {
        Self {
            status,
            field: None,
            cause: shorten(cause),
            header: None,
        }
    }

    pub fn field(status: StatusCode, field: impl Display, cause: impl Display) -> Self {
        Self {
            field: Some(shorten(field)),
            ..Self::new(status, cause)
        }
    }

    pub fn bad(field: impl Display, cause: impl Display) -> Self {
        Self::field(StatusCode::BAD_REQUEST, field, cause)
    }

    pub fn method(allow: &str) -> Self {
        let refusal = Self::new(
            StatusCode::METHOD_NOT_ALLOWED,
            format!("this route takes {allow}"),
        );
        Self {
            header: HeaderValue::from_str(allow).ok(),
            ..refusal
        }
    }

    pub fn too_many(cause: impl Display, wait: Duration) -> Self {
        Self {
            header: Some((wait.as_secs() + 1).into()),
            ..Self::new(StatusCode::TOO_MANY_REQUESTS, cause)
        }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// Places the field inside an element of a list, as in `writes[2].user`.
    pub fn within(mut self, list: &str, index: usize) -> Self {
        self.field = Some(match self.field.as_deref() {
            None | Some("body") => format!("{list}[{index}]"),
            Some(field) => format!("{list}[{index}].{field}"),
        });
        self
    }

    pub fn problem(self) -> Problem {
        let Self { field, cause, .. } = self;
        Problem {
            problem_type: "about:blank".into(),
            title: self.status.canonical_reason().unwrap_or_default().into(),
            status: self.status.as_u16(),
            detail: field
                .as_ref()
                .map_or_else(|| cause.clone(), |field| format!("{field}: {cause}")),
            field,
            request_id: None,
        }
    }

    pub fn response(self, request_id: &str) -> HttpResponse {
        let fixed = HeaderValue::from_static;
        let header = match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, fixed("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, fixed("1"))),
            StatusCode::TOO_MANY_REQUESTS => self.header.clone().map(|wait| (RETRY_AFTER, wait)),
            _ => self.header.clone().map(|allow| (ALLOW, allow)),
        };
        let status = self.status;
        let problem = Problem {
            request_id: Some(request_id.into()),
            ..self.problem()
        };
        let mut response = respond(status, "application/problem+json", to_vec(&problem));
        if let Some((name, value)) = header {
            response.headers_mut().insert(name, value);
        }
        response
    }
}

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self::field(fault.status(), fault.part(), fault)
    }
}

impl From<Unavailable> for Refusal {
    fn from(why: Unavailable) -> Self {
        // Counted here, which the writes of a batch pass too: their request gets 200.
        metrics::count_unavailable(why);
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why)
    }
}
