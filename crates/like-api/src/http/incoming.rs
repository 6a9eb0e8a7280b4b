//! Reads request bodies, within a size, a time, and a bound on the memory of all of them.

use std::{
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use actix_web::{
    HttpRequest, HttpResponse,
    body::{BodySize, BoxBody, MessageBody},
    dev::Payload,
    http::{
        StatusCode,
        header::{CONTENT_LENGTH, TRANSFER_ENCODING},
    },
    web::Bytes,
};
use futures_util::StreamExt;
use tokio::sync::{Semaphore, SemaphorePermit};

use super::Refusal;

const MAX_BYTES: usize = 4 << 20;
const READ_LIMIT: Duration = Duration::from_secs(10);
/// A connection's own buffer is this large, so a body that fits needs no room. Large bodies then
/// never crowd out a view or a lookup.
const FREE_BYTES: usize = 8 << 10;
/// Bytes for the bodies that are being read or handled. Anyone may be an end user, so they cannot
/// take the room of the backend.
static ROOM_FOR_KEYS: Semaphore = Semaphore::const_new(48 << 20);
static ROOM_FOR_OTHERS: Semaphore = Semaphore::const_new(16 << 20);

/// A request's body. It keeps its room until the request is answered.
pub struct Incoming {
    payload: Payload,
    room: Option<SemaphorePermit<'static>>,
}

impl Incoming {
    pub fn new(payload: Payload) -> Self {
        let room = None;
        Self { payload, room }
    }

    pub async fn read(&mut self, request: &HttpRequest, has_key: bool) -> Result<Vec<u8>, Refusal> {
        let declared = request.headers().get(CONTENT_LENGTH);
        let declared = declared.and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        let most = declared.unwrap_or(MAX_BYTES as u64);
        if most > MAX_BYTES as u64 {
            return Err(too_large());
        }
        let room = if has_key {
            &ROOM_FOR_KEYS
        } else {
            &ROOM_FOR_OTHERS
        };
        let late = |_| {
            let cause = format!("did not arrive within {} s", READ_LIMIT.as_secs());
            Refusal::field(StatusCode::REQUEST_TIMEOUT, "body", cause)
        };
        let read = tokio::time::timeout(READ_LIMIT, self.gather(most as usize, room));
        read.await.map_err(late)?
    }

    /// Room is taken as bytes arrive, so that declaring a length takes none.
    async fn gather(&mut self, most: usize, room: &'static Semaphore) -> Result<Vec<u8>, Refusal> {
        let mut body = Vec::new();
        while let Some(chunk) = self.payload.next().await {
            let chunk = chunk.map_err(|error| Refusal::bad("body", error))?;
            let length = body.len() + chunk.len();
            if length > most {
                return Err(too_large());
            }
            if length > body.capacity() {
                let capacity = length.next_power_of_two().min(most);
                self.take(
                    capacity.saturating_sub(body.capacity().max(FREE_BYTES)),
                    room,
                )?;
                body.reserve_exact(capacity - body.len());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    fn take(&mut self, bytes: usize, room: &'static Semaphore) -> Result<(), Refusal> {
        let more = room.try_acquire_many(bytes as u32).map_err(|_| {
            let cause = "has no room: too many large ones are arriving at once";
            Refusal::field(StatusCode::SERVICE_UNAVAILABLE, "body", cause)
        })?;
        match &mut self.room {
            Some(taken) => taken.merge(more),
            None => self.room = Some(more),
        }
        Ok(())
    }

    /// Has the connection closed after this response, if the body has not all arrived.
    ///
    /// actix does that by itself, except for a chunked body whose payload has been dropped: that one
    /// it reads to its end, however long or slow. So the payload is kept until the response is out.
    pub fn finish(self, request: &HttpRequest, response: HttpResponse) -> HttpResponse {
        if matches!(self.payload, Payload::None)
            || !request.headers().contains_key(TRANSFER_ENCODING)
        {
            return response;
        }
        let _payload = self.payload;
        response.map_body(|_, body| BoxBody::new(Keeping { body, _payload }))
    }
}

fn too_large() -> Refusal {
    let cause = format!("must be at most {} MiB", MAX_BYTES >> 20);
    Refusal::field(StatusCode::PAYLOAD_TOO_LARGE, "body", cause)
}

struct Keeping {
    body: BoxBody,
    _payload: Payload,
}

impl MessageBody for Keeping {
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
