//! What happens to every request before and after its handler. `server.rs` has the order.

pub mod connections;
pub mod cors;
pub mod drain;
pub mod replies;
pub mod request_log;

use actix_web::{
    dev::{Service, ServiceRequest},
    http::Method,
};

/// Lets each GET route answer HEAD too. actix remembers the real method, and sends no body.
pub fn head_as_get<S: Service<ServiceRequest>>(mut request: ServiceRequest, next: &S) -> S::Future {
    if request.method() == Method::HEAD {
        request.head_mut().method = Method::GET;
    }
    next.call(request)
}
