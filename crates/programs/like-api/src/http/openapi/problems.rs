//! The refusals that each route can give.

use actix_web::http::StatusCode;
use like_wire::{Access, Endpoint, Problem, Route};
use serde_json::{Value, json};

use super::{Operation, Schemas};

#[rustfmt::skip]
const PROBLEMS: [(StatusCode, &str); 12] = [
    (StatusCode::BAD_REQUEST, "A bad id or body, an unknown parameter or field, or a list over its limit."),
    (StatusCode::UNAUTHORIZED, "No valid token."),
    (StatusCode::FORBIDDEN, "The token does not allow this."),
    (StatusCode::NOT_FOUND, "An unknown kind, action or job, or a route that is turned off."),
    (StatusCode::REQUEST_TIMEOUT, "The request took too long to arrive."),
    (StatusCode::CONFLICT, "The user is suspended, or is being erased."),
    (StatusCode::PAYLOAD_TOO_LARGE, "The body is over 4 MiB."),
    (StatusCode::URI_TOO_LONG, "The URL is over 65,534 bytes."),
    (StatusCode::UNPROCESSABLE_ENTITY, "A user may not do this to themselves."),
    (StatusCode::TOO_MANY_REQUESTS, "An end user is past the write limit."),
    (StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "There are over 96 headers, or over 128 KiB of them."),
    (StatusCode::SERVICE_UNAVAILABLE, "A store is away or the service is overloaded. A write may or may not have happened."),
];

fn can_give(route: &Route, operation: &Operation, status: StatusCode) -> bool {
    let is_write = route.access == Access::Write;
    match status {
        // An instance that is stopping gives it on every route.
        StatusCode::SERVICE_UNAVAILABLE => true,
        // These come before the route is known.
        StatusCode::BAD_REQUEST
        | StatusCode::REQUEST_TIMEOUT
        | StatusCode::URI_TOO_LONG
        | StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => true,
        StatusCode::NOT_FOUND if route.endpoint == Endpoint::Metrics => true,
        _ if route.access == Access::Open => false,
        StatusCode::PAYLOAD_TOO_LARGE => operation.body.is_some(),
        // A batch gives these to its writes, one by one.
        StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => {
            is_write && route.endpoint != Endpoint::Batch
        }
        StatusCode::TOO_MANY_REQUESTS => is_write,
        _ => true,
    }
}

fn name(status: StatusCode) -> String {
    status
        .canonical_reason()
        .unwrap_or_default()
        .replace(' ', "")
}

/// By status, references to those of [`responses`] that a route can give.
pub fn of(route: &Route, operation: &Operation) -> Value {
    let statuses = PROBLEMS.into_iter().map(|(status, _)| status);
    let refer = |status: StatusCode| {
        let place = format!("#/components/responses/{}", name(status));
        (status.as_str().to_owned(), json!({ "$ref": place }))
    };
    let statuses = statuses.filter(|status| can_give(route, operation, *status));
    statuses.map(refer).collect()
}

pub fn responses(schemas: &mut Schemas) -> Value {
    let content = json!({ "application/problem+json": { "schema": schemas.reply::<Problem>() } });
    let response = |(status, cause): (StatusCode, &str)| {
        let mut response = json!({ "description": cause, "content": content });
        if let StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE = status {
            response["headers"]["Retry-After"] = json!({
                "description": "Seconds to wait.",
                "required": true,
                "schema": { "type": "integer", "minimum": 1 },
            });
        }
        (name(status), response)
    };
    PROBLEMS.into_iter().map(response).collect()
}
