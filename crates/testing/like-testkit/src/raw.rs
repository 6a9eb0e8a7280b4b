//! A caller that no HTTP library would be: too slow, too long, or never done.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::wait::PATIENCE;

/// What one connection sends.
#[derive(Clone, Debug, Default)]
pub struct RawCall {
    start: Vec<u8>,
    again: Vec<u8>,
    pause: Duration,
    once_answered: Vec<u8>,
}

impl RawCall {
    pub fn new(start: impl Into<Vec<u8>>) -> Self {
        Self::default().and(start)
    }

    /// The whole head of a lookup, with a header that says how long its body is.
    pub fn lookup(token: Option<&str>, length: &str) -> Self {
        let key = token.map(|token| format!("Authorization: Bearer {token}\r\n"));
        let key = key.unwrap_or_default();
        Self::new(format!(
            "POST /v1/lookup HTTP/1.1\r\nHost: likes\r\n{key}{length}\r\n\r\n"
        ))
    }

    pub fn and(mut self, bytes: impl Into<Vec<u8>>) -> Self {
        self.start.extend(bytes.into());
        self
    }

    /// Sends these bytes once a reply has begun.
    pub fn once_answered(self, bytes: &str) -> Self {
        Self {
            once_answered: bytes.into(),
            ..self
        }
    }

    /// Goes on to send these bytes ten times a second.
    pub fn dripping(self, bytes: &str) -> Self {
        Self {
            again: bytes.into(),
            pause: Duration::from_millis(100),
            ..self
        }
    }

    /// Goes on to send chunks of a body, at about 60 MB a second.
    pub fn pouring(self) -> Self {
        Self {
            again: format!("20000\r\n{}\r\n", " ".repeat(0x20000)).into(),
            pause: Duration::from_millis(1),
            ..self
        }
    }

    async fn send(&self, to: &mut (impl AsyncWrite + Unpin)) {
        let mut sent = to.write_all(&self.start).await;
        while sent.is_ok() && !self.again.is_empty() {
            sleep(self.pause).await;
            sent = to.write_all(&self.again).await;
        }
    }

    /// Goes on sending, and reads no reply, until the service closes the connection.
    pub async fn never_reading(&self, address: SocketAddr) -> Result<()> {
        let mut stream = TcpStream::connect(address).await?;
        let closed = timeout(PATIENCE, self.send(&mut stream)).await;
        closed.context("the service never closed the connection")
    }

    /// Sends until the service closes the connection, and returns the status of each reply.
    pub async fn to(&self, address: SocketAddr) -> Result<Vec<u16>> {
        let (mut from, mut to) = TcpStream::connect(address).await?.into_split();
        let (mut replies, answered) = (Vec::new(), Notify::new());
        let send = async {
            self.send(&mut to).await;
            answered.notified().await;
            let _ = to.write_all(&self.once_answered).await;
            std::future::pending().await
        };
        let receive = async {
            from.read_buf(&mut replies).await?;
            answered.notify_one();
            from.read_to_end(&mut replies).await
        };
        tokio::select! {
            () = send => {}
            // A reset is a close too, and what came before it stands.
            closed = timeout(PATIENCE, receive) => {
                let _ = closed.context("the service never closed the connection")?;
            }
        }
        let replies = String::from_utf8_lossy(&replies);
        let status = |reply: &str| reply.split(' ').next()?.parse().ok();
        Ok(replies.split("HTTP/1.1 ").filter_map(status).collect())
    }
}
