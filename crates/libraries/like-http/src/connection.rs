//! One connection: reads a request, has it answered, and writes the reply.

use std::{
    future::poll_fn,
    io,
    pin::{Pin, pin},
    task::{Context, Poll, ready},
    time::Duration,
};

use actix_http::{
    ConnectionType, Request, RequestHead, Response, ServiceConfig, Version,
    body::{BodySize, MessageBody},
    h1::{Codec, Message, MessageType},
    header::{CONTENT_LENGTH, EXPECT},
};
use actix_web::HttpResponse;
use bytes::{Buf, BytesMut};
use tokio::{
    io::AsyncWriteExt,
    net::TcpStream,
    task::coop::consume_budget,
    time::{Instant, Sleep, sleep, timeout},
};
use tokio_util::{
    codec::{Decoder, Encoder},
    io::poll_read_buf,
    sync::CancellationToken,
};

use crate::{
    fault::{BODY_TIME, Fault, HEAD_TIME, MAX_BODY, MAX_HEAD, REPLY_TIME},
    room::{self, BLOCK, Share},
};

/// To close with bytes unread resets the connection, which can take the reply with it.
const LINGER: Duration = Duration::from_secs(1);
/// Enough for the head of any reply.
const REPLY_HEAD: usize = 512;

pub struct Connection {
    stream: TcpStream,
    codec: Codec,
    /// The parser would go on after a fault, and take the rest of a body for a request.
    is_broken: bool,
    /// Read, and not yet parsed.
    buffer: BytesMut,
    /// Ends the present wait. It is moved, which costs less than a new one for each request.
    timer: Pin<Box<Sleep>>,
    for_head: Share,
    /// For the body, and for a reply that has to wait.
    for_content: Share,
}

/// Why no more bytes came.
enum Halt {
    Closed,
    Late,
    Crowded,
}

impl Connection {
    pub(crate) fn new(stream: TcpStream, config: ServiceConfig) -> Self {
        let _ = stream.set_nodelay(true);
        Self {
            stream,
            codec: Codec::new(config),
            is_broken: false,
            buffer: BytesMut::new(),
            timer: Box::pin(sleep(HEAD_TIME)),
            for_head: Share::of(&room::FOR_HEADS),
            for_content: Share::of(&room::FOR_STRANGERS),
        }
    }

    pub(crate) async fn serve(
        mut self,
        answer: &impl AsyncFn(Result<Request, Fault>, &mut Self) -> HttpResponse,
        keep_alive: Option<Duration>,
        stop: CancellationToken,
    ) {
        let mut stopped = pin!(stop.cancelled());
        let mut idle_time = None;
        loop {
            let request = tokio::select! {
                biased;
                request = self.head(idle_time) => request,
                () = &mut stopped => None,
            };
            let Some(request) = request else { return };
            if request.is_err() {
                // The last request's method and version say nothing of this one.
                (self.codec, self.is_broken) = (Codec::new(self.codec.config().clone()), true);
            }
            let response = answer(request, &mut self).await;
            let stays_open = self.skip_body().await && keep_alive.is_some();
            if self.reply(response, stays_open).await.is_err() {
                return;
            }
            self.for_content = Share::of(&room::FOR_STRANGERS);
            // An offer to upgrade, as Java's client makes with every request, is only declined.
            if !self.codec.keep_alive() && !self.codec.upgrade() {
                return Box::pin(self.close()).await;
            }
            // Requests that are sent ahead never wait, and would keep the worker to themselves.
            consume_budget().await;
            idle_time = keep_alive;
        }
    }

    /// Lets this request's body and reply use the room that strangers cannot fill.
    pub fn trust(&mut self) {
        self.for_content = Share::of(&room::FOR_TRUSTED);
    }

    /// Reads the request's body. It keeps its room until the reply is out.
    pub async fn body(&mut self, head: &RequestHead) -> Result<Vec<u8>, Fault> {
        let declared = head.headers.get(CONTENT_LENGTH);
        let declared = declared.and_then(|length| length.to_str().ok()?.parse::<u64>().ok());
        let most = declared.unwrap_or(MAX_BODY as u64);
        if most > MAX_BODY as u64 {
            return Err(Fault::LongBody);
        }
        let mut is_waited_for = head.version == Version::HTTP_11
            && (head.headers.get(EXPECT))
                .is_some_and(|value| value.as_bytes().eq_ignore_ascii_case(b"100-continue"));
        self.wait_at_most(BODY_TIME);
        // Room is taken as bytes arrive, and in blocks of one size, which leave no holes in memory.
        let mut blocks: Vec<Vec<u8>> = Vec::new();
        while self.codec.message_type() != MessageType::None {
            let decoded = self.codec.decode(&mut self.buffer);
            self.is_broken = decoded.is_err();
            match decoded.map_err(|_| Fault::BadBody)? {
                Some(Message::Chunk(Some(chunk))) => {
                    self.keep(&chunk, &mut blocks, most as usize)?
                }
                Some(_) => {}
                None if std::mem::take(&mut is_waited_for) => {
                    let invitation = self.write(b"HTTP/1.1 100 Continue\r\n\r\n"[..].into());
                    invitation.await.map_err(|_| Fault::BadBody)?;
                }
                None => self.read().await.map_err(|halt| match halt {
                    Halt::Closed => Fault::BadBody,
                    Halt::Late => Fault::LateBody,
                    Halt::Crowded => Fault::CrowdedBody,
                })?,
            }
        }
        Ok(blocks.concat())
    }

    fn keep(
        &mut self,
        mut chunk: &[u8],
        blocks: &mut Vec<Vec<u8>>,
        most: usize,
    ) -> Result<(), Fault> {
        while !chunk.is_empty() {
            if let Some(block) = blocks.last_mut().filter(|block| block.len() < BLOCK) {
                let fits;
                (fits, chunk) = chunk.split_at(chunk.len().min(BLOCK - block.len()));
                block.extend_from_slice(fits);
            } else if blocks.len() * BLOCK >= MAX_BODY {
                return Err(Fault::LongBody);
            } else if self.for_content.cover((blocks.len() + 1) * BLOCK) {
                blocks.push(Vec::with_capacity(BLOCK.min(most)));
            } else {
                return Err(Fault::CrowdedBody);
            }
        }
        Ok(())
    }

    /// The next request. `None` if the caller has gone, or has been idle for too long. A
    /// connection's first request has no `idle_time`.
    async fn head(&mut self, idle_time: Option<Duration>) -> Option<Result<Request, Fault>> {
        if let Some(idle_time) = idle_time {
            self.wait_at_most(idle_time);
            // Some clients end a body with a line break, which starts no request.
            while self.buffer.iter().all(|byte| b"\r\n".contains(byte)) {
                self.forget();
                self.read().await.ok()?;
            }
        }
        let mut is_timed = idle_time.is_none();
        loop {
            let unparsed = self.buffer.len();
            match self.codec.decode(&mut self.buffer) {
                Ok(Some(Message::Item(request))) => return Some(Ok(request)),
                Ok(_) => {}
                // The parser takes a head off the buffer once its syntax holds.
                Err(_) if self.buffer.len() < unparsed => return Some(Err(Fault::BadHeaders)),
                Err(error) => return Some(Err(Fault::in_head(&error, &self.buffer))),
            }
            if !std::mem::replace(&mut is_timed, true) {
                self.wait_at_most(HEAD_TIME);
            }
            match self.read().await {
                Ok(()) => {}
                Err(Halt::Closed) => return None,
                Err(Halt::Late) => return Some(Err(Fault::LateHeaders)),
                Err(Halt::Crowded) => return Some(Err(Fault::CrowdedHeaders)),
            }
        }
    }

    /// Passes over what has arrived of a body that was not read. True if the request has then ended.
    async fn skip_body(&mut self) -> bool {
        let mut may_read = true;
        while !self.is_broken && self.codec.message_type() != MessageType::None {
            self.is_broken = match self.codec.decode(&mut self.buffer) {
                Ok(Some(_)) => false,
                Ok(None) if std::mem::take(&mut may_read) => {
                    let read = poll_fn(|context| Poll::Ready(self.poll_read(context))).await;
                    !matches!(read, Poll::Ready(Ok(())))
                }
                _ => true,
            };
        }
        !self.is_broken
    }

    async fn reply(&mut self, response: HttpResponse, stays_open: bool) -> io::Result<()> {
        let (mut head, body) = Response::from(response).into_parts();
        let body = (body.try_into_bytes()).map_err(|_| io::Error::other("a streamed reply"))?;
        if !stays_open {
            head.head_mut().set_connection_type(ConnectionType::Close);
        }
        let mut bytes = BytesMut::with_capacity(REPLY_HEAD + body.len());
        let size = BodySize::Sized(body.len() as u64);
        self.codec.encode(Message::Item((head, size)), &mut bytes)?;
        self.codec.encode(Message::Chunk(Some(body)), &mut bytes)?;
        self.write(bytes).await
    }

    async fn write(&mut self, mut bytes: BytesMut) -> io::Result<()> {
        let size = bytes.len();
        // A failure shows again below.
        bytes.advance(self.stream.try_write(&bytes).unwrap_or(0));
        if bytes.is_empty() {
            return Ok(());
        }
        if !self.for_content.cover(size) {
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        Box::pin(timeout(REPLY_TIME, self.stream.write_all(&bytes))).await?
    }

    async fn close(mut self) {
        if self.stream.shutdown().await.is_ok() {
            self.wait_at_most(LINGER);
            self.forget();
            while self.read().await.is_ok() {
                self.forget();
            }
        }
    }

    fn forget(&mut self) {
        (self.buffer, self.for_head) = (BytesMut::new(), Share::of(&room::FOR_HEADS));
    }

    fn wait_at_most(&mut self, time: Duration) {
        self.timer.as_mut().reset(Instant::now() + time);
    }

    /// Adds what comes next to the buffer.
    async fn read(&mut self) -> Result<(), Halt> {
        // A caller who never pauses is held to the time too.
        if self.timer.is_elapsed() {
            return Err(Halt::Late);
        }
        poll_fn(|context| match self.poll_read(context) {
            Poll::Ready(result) => Poll::Ready(result),
            Poll::Pending => {
                if self.buffer.is_empty() {
                    self.buffer = BytesMut::new();
                }
                self.timer.as_mut().poll(context).map(|()| Err(Halt::Late))
            }
        })
        .await
    }

    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Halt>> {
        ready!(self.stream.poll_read_ready(context)).map_err(|_| Halt::Closed)?;
        if self.buffer.len() == self.buffer.capacity() {
            let size = (2 * self.buffer.len()).clamp(BLOCK, MAX_HEAD);
            if !self.for_head.cover(size) {
                return Poll::Ready(Err(Halt::Crowded));
            }
            let unparsed = std::mem::replace(&mut self.buffer, BytesMut::with_capacity(size));
            self.buffer.extend_from_slice(&unparsed);
        }
        match ready!(poll_read_buf(
            Pin::new(&mut self.stream),
            context,
            &mut self.buffer
        )) {
            Ok(1..) => Poll::Ready(Ok(())),
            _ => Poll::Ready(Err(Halt::Closed)),
        }
    }
}
