//! The error replies that each route can give.

use actix_web::http::StatusCode;
use serde_json::{Value, json};

use crate::route::{Access, Route};

#[rustfmt::skip]
const ERRORS: [(StatusCode, &str); 11] = [
    (StatusCode::BAD_REQUEST, "A bad id or body, an unknown parameter or field, or a list over its limit."),
    (StatusCode::UNAUTHORIZED, "No valid token."),
    (StatusCode::FORBIDDEN, "The token does not allow this."),
    (StatusCode::NOT_FOUND, "An unknown kind, action or job, or a route that is turned off."),
    (StatusCode::REQUEST_TIMEOUT, "The request took too long to arrive."),
    (StatusCode::CONFLICT, "The user is suspended, or is being erased."),
    (StatusCode::PAYLOAD_TOO_LARGE, "The body is over 4 MiB."),
    (StatusCode::UNPROCESSABLE_ENTITY, "A user may not do this to themselves."),
    (StatusCode::TOO_MANY_REQUESTS, "An end user is past the write limit."),
    (StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE, "There are over 96 headers, or over 128 KiB of them."),
    (StatusCode::SERVICE_UNAVAILABLE, "A store is away or the service is overloaded. A write may or may not have happened."),
];

/// Adds a reference to each of [`responses`] that the route can give.
pub fn add_to(operation: &mut Value, route: &Route) {
    let is_write = route.access == Access::Write;
    for (status, _) in ERRORS {
        let is_possible = match status {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => route.access != Access::Open,
            StatusCode::NOT_FOUND => route.access != Access::Open || route.name == "get_metrics",
            StatusCode::PAYLOAD_TOO_LARGE => operation.get("requestBody").is_some(),
            // A batch reports these for each write, in a reply with the status 200.
            StatusCode::CONFLICT | StatusCode::UNPROCESSABLE_ENTITY => {
                is_write && route.name != "write_batch"
            }
            StatusCode::TOO_MANY_REQUESTS => is_write,
            _ => true,
        };
        if is_possible {
            let reference = format!("#/components/responses/{}", name(status));
            operation["responses"][status.as_str()] = json!({ "$ref": reference });
        }
    }
}

pub fn responses() -> Value {
    let schema = json!({ "$ref": "#/components/schemas/Problem" });
    let response = |(status, description): (StatusCode, &str)| {
        let content = json!({ "application/problem+json": { "schema": schema } });
        let mut response = json!({ "description": description, "content": content });
        if let StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE = status {
            response["headers"]["Retry-After"] = json!({
                "description": "Seconds to wait.",
                "required": true,
                "schema": { "type": "integer", "minimum": 1 },
            });
        }
        (name(status), response)
    };
    ERRORS.into_iter().map(response).collect()
}

fn name(status: StatusCode) -> String {
    let reason = status.canonical_reason().unwrap_or_default();
    reason.replace(' ', "")
}
