//! Bounds the memory of replies that callers are slow to read.

use std::{
    pin::Pin,
    task::{Context, Poll},
};

use actix_web::{
    HttpMessage, Result,
    body::{BodySize, BoxBody, MessageBody},
    dev::{ServiceRequest, ServiceResponse},
    middleware::Next,
    web::Bytes,
};

use crate::{
    credentials::Caller,
    error::ApiError,
    memory::{FREE_BYTES, REPLIES},
};

/// Counts a large reply against the budget until it is sent, or answers 503 if it does not fit.
pub async fn limit_unsent_replies(
    request: ServiceRequest,
    next: Next<BoxBody>,
) -> Result<ServiceResponse> {
    let response = next.call(request).await?;
    let size = match response.response().body().size() {
        BodySize::Sized(size) if size > FREE_BYTES as u64 => size as usize,
        _ => return Ok(response),
    };
    // Open routes have no caller. Their replies are shared or small, and must not be crowded out.
    let is_key = (response.request().extensions().get()).map(Caller::is_key);
    let Some(mut reservation) = is_key.map(|is_key| REPLIES.reservation(is_key)) else {
        return Ok(response);
    };
    if !reservation.grow_to(size) {
        let cause = "too many large replies are waiting to be read";
        return Ok(response.error_response(ApiError::unavailable(cause)));
    }
    Ok(hold_until_sent(response, reservation))
}

/// Drops `guard` only when actix has finished with the reply's body.
pub fn hold_until_sent(response: ServiceResponse, guard: impl Unpin + 'static) -> ServiceResponse {
    response.map_body(|_, body| {
        GuardedBody {
            body,
            _guard: guard,
        }
        .boxed()
    })
}

struct GuardedBody<G> {
    body: BoxBody,
    _guard: G,
}

impl<G: Unpin> MessageBody for GuardedBody<G> {
    type Error = <BoxBody as MessageBody>::Error;

    fn size(&self) -> BodySize {
        self.body.size()
    }

    fn poll_next(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Bytes, Self::Error>>> {
        Pin::new(&mut self.body).poll_next(context)
    }
}
