//! Reads a request's body within the limits on its size, its time and the total memory.

use std::{
    future::{Ready, ready},
    time::Duration,
};

use actix_web::{
    FromRequest, HttpMessage, HttpRequest,
    dev::Payload,
    http::{StatusCode, header::ContentLength},
};
use futures_util::StreamExt;
use tokio::time::timeout;

use crate::{
    credentials::Caller,
    error::{ApiError, ApiResult},
    memory::REQUESTS,
};

const MAX_BYTES: usize = 4 << 20;
const TIMEOUT: Duration = Duration::from_secs(10);

/// Extracts a body without reading it. The handler reads it, after the caller has been authorized.
pub struct Body {
    request: HttpRequest,
    payload: Payload,
}

impl FromRequest for Body {
    type Error = ApiError;
    type Future = Ready<ApiResult<Self>>;

    fn from_request(request: &HttpRequest, payload: &mut Payload) -> Self::Future {
        let (request, payload) = (request.clone(), payload.take());
        ready(Ok(Self { request, payload }))
    }
}

impl Body {
    pub async fn read(self) -> ApiResult<Vec<u8>> {
        let declared = self.request.get_header::<ContentLength>();
        if declared.is_some_and(|length| length.0 > MAX_BYTES) {
            return Err(too_large());
        }
        timeout(TIMEOUT, self.collect()).await.map_err(|_| {
            let cause = format!("did not arrive within {} s", TIMEOUT.as_secs());
            ApiError::field(StatusCode::REQUEST_TIMEOUT, "body", cause)
        })?
    }

    async fn collect(mut self) -> ApiResult<Vec<u8>> {
        let is_key = self.request.extensions().get().is_some_and(Caller::is_key);
        let (mut bytes, mut reservation) = (Vec::new(), REQUESTS.reservation(is_key));
        while let Some(chunk) = self.payload.next().await {
            let chunk = chunk.map_err(|_| {
                ApiError::bad_request("body", "is cut short, or its chunks are malformed")
            })?;
            let length = bytes.len() + chunk.len();
            if length > MAX_BYTES {
                return Err(too_large());
            }
            // Memory is reserved as bytes arrive, so a caller cannot take it by declaring a length.
            let capacity = length.next_power_of_two();
            if !reservation.grow_to(capacity) {
                let cause = "has no room: too many large ones are arriving at once";
                return Err(ApiError::field(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "body",
                    cause,
                ));
            }
            bytes.reserve_exact(capacity - bytes.len());
            bytes.extend_from_slice(&chunk);
        }
        // The body counts against the budget until the request has been answered.
        self.request.extensions_mut().insert(reservation);
        Ok(bytes)
    }
}

fn too_large() -> ApiError {
    let cause = format!("must be at most {} MiB", MAX_BYTES >> 20);
    ApiError::field(StatusCode::PAYLOAD_TOO_LARGE, "body", cause)
}
