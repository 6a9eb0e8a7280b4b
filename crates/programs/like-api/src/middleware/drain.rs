use actix_web::{
    Result,
    body::BoxBody,
    dev::{ServiceRequest, ServiceResponse},
    middleware::Next,
};

use crate::{error::ApiError, state::AppState};

/// Makes a stop wait for this request. Once the drain is over, new requests get 503.
pub async fn track_request(
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse> {
    match AppState::of(request.request()).engine.stopping.admit() {
        Ok(_in_flight) => next.call(request).await,
        Err(why) => Ok(request.error_response(ApiError::from(why))),
    }
}
