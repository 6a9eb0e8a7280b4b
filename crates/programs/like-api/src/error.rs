//! The error that handlers return, and its reply in the format of RFC 9457.

use std::{
    fmt::{self, Display},
    time::Duration,
};

use actix_web::{
    HttpResponse, ResponseError,
    http::{
        StatusCode,
        header::{ALLOW, HeaderName, RETRY_AFTER, WWW_AUTHENTICATE},
    },
};
use like_engine::Unavailable;
use like_wire::Problem;

use crate::metrics;

/// A detail may quote the caller's text, which can be long.
const MAX_DETAIL_BYTES: usize = 400;

pub type ApiResult<T> = Result<T, ApiError>;

/// Why a request is not carried out.
#[derive(Debug)]
pub struct ApiError {
    status: StatusCode,
    /// The part of the request that is at fault.
    field: Option<String>,
    cause: String,
    header: Option<Box<(HeaderName, String)>>,
}

impl ApiError {
    pub fn new(status: StatusCode, cause: impl Display) -> Self {
        Self {
            status,
            field: None,
            cause: truncate(cause),
            header: None,
        }
    }

    pub fn field(status: StatusCode, field: impl Display, cause: impl Display) -> Self {
        Self {
            field: Some(truncate(field)),
            ..Self::new(status, cause)
        }
    }

    pub fn bad_request(field: impl Display, cause: impl Display) -> Self {
        Self::field(StatusCode::BAD_REQUEST, field, cause)
    }

    pub fn unauthorized(cause: impl Display) -> Self {
        Self::field(StatusCode::UNAUTHORIZED, "Authorization", cause)
            .with_header(WWW_AUTHENTICATE, "Bearer")
    }

    pub fn needs_token() -> Self {
        Self::unauthorized("must be `Bearer` and a token")
    }

    pub fn forbidden(field: &str, cause: impl Display) -> Self {
        Self::field(StatusCode::FORBIDDEN, field, cause)
    }

    pub fn unlisted_origin() -> Self {
        Self::forbidden("Origin", "is not one of cors.origins")
    }

    pub fn not_found(field: &str, cause: impl Display) -> Self {
        Self::field(StatusCode::NOT_FOUND, field, cause)
    }

    pub fn method_not_allowed(allowed: &str) -> Self {
        let cause = format!("this route takes {allowed}");
        Self::new(StatusCode::METHOD_NOT_ALLOWED, cause).with_header(ALLOW, allowed)
    }

    pub fn too_many_requests(cause: impl Display, wait: Duration) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, cause).with_header(RETRY_AFTER, wait.as_secs() + 1)
    }

    pub fn unavailable(cause: impl Display) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    fn with_header(mut self, name: HeaderName, value: impl Display) -> Self {
        self.header = Some(Box::new((name, value.to_string())));
        self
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

    pub fn problem(&self, request_id: Option<&str>) -> Problem {
        Problem {
            problem_type: "about:blank".into(),
            title: self.status.canonical_reason().unwrap_or_default().into(),
            status: self.status.as_u16(),
            detail: self.to_string(),
            field: self.field.clone(),
            request_id: request_id.map(Into::into),
        }
    }
}

/// Long text is cut early, because a batch keeps its errors while its other writes are made.
fn truncate(text: impl Display) -> String {
    let text = text.to_string();
    text[..text.floor_char_boundary(MAX_DETAIL_BYTES)].into()
}

impl Display for ApiError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{field}: {}", self.cause),
            None => f.write_str(&self.cause),
        }
    }
}

impl ResponseError for ApiError {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    /// The request log's middleware adds the request's id to the body.
    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        response.content_type("application/problem+json");
        if let Some(header) = self.header.as_deref() {
            response.insert_header(header.clone());
        }
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.insert_header((RETRY_AFTER, "1"));
        }
        response.json(self.problem(None))
    }
}

impl From<Unavailable> for ApiError {
    fn from(why: Unavailable) -> Self {
        // Counting here includes the failed writes of a batch, whose request gets 200.
        metrics::count_unavailable(why);
        Self::unavailable(why)
    }
}
