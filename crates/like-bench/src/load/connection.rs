//! As little HTTP/1.1 as the load needs: one request at a time, replies with a length.

use std::io::Write;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{Endpoint, Request};

pub struct Connection {
    stream: TcpStream,
    /// What follows the path in every request.
    tail: String,
    buffer: Vec<u8>,
    /// The last reply said `Connection: close`.
    pub is_spent: bool,
}

impl Connection {
    pub async fn open(endpoint: &Endpoint) -> Result<Self> {
        let Endpoint { address, token } = endpoint;
        let stream = TcpStream::connect(address)
            .await
            .with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream,
            tail: format!(" HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer {token}\r\n"),
            buffer: Vec::with_capacity(4096),
            is_spent: false,
        })
    }

    /// Returns the reply's status and body.
    pub async fn send(&mut self, request: &Request) -> Result<(u16, &[u8])> {
        self.buffer.clear();
        request.write_method_and_path(&mut self.buffer);
        self.buffer.extend_from_slice(self.tail.as_bytes());
        request.write_body(&mut self.buffer);
        self.exchange().await
    }

    pub async fn post(&mut self, path: &str, json: &[u8]) -> Result<(u16, &[u8])> {
        self.buffer.clear();
        let (tail, length) = (&self.tail, json.len());
        let headers = "content-type: application/json\r\ncontent-length";
        write!(self.buffer, "POST {path}{tail}{headers}: {length}\r\n\r\n")?;
        self.buffer.extend_from_slice(json);
        self.exchange().await
    }

    async fn exchange(&mut self) -> Result<(u16, &[u8])> {
        self.stream.write_all(&self.buffer).await?;

        self.buffer.clear();
        loop {
            let read = self.stream.read_buf(&mut self.buffer).await?;
            ensure!(read > 0, "the connection was closed");
            if let Some((status, body_start, closes)) = whole_reply(&self.buffer)? {
                self.is_spent = closes;
                return Ok((status, &self.buffer[body_start..]));
            }
        }
    }
}

/// The status, where the body starts and whether the connection closes, once the reply is whole.
fn whole_reply(bytes: &[u8]) -> Result<Option<(u16, usize, bool)>> {
    let mut headers = [httparse::EMPTY_HEADER; 16];
    let mut reply = httparse::Response::new(&mut headers);
    let httparse::Status::Complete(body_start) = reply.parse(bytes)? else {
        return Ok(None);
    };
    let header = |name| {
        reply
            .headers
            .iter()
            .find(|header| header.name.eq_ignore_ascii_case(name))
    };
    let closes = header("connection").is_some_and(|header| header.value == b"close");
    let length = header("content-length").context("a reply has no Content-Length")?;
    let length: usize = str::from_utf8(length.value)?.parse()?;
    let status = reply.code.context("a reply has no status")?;
    Ok((bytes.len() >= body_start + length).then_some((status, body_start, closes)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reply_is_whole_only_with_its_last_byte() {
        let reply = b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 2\r\n\r\n{}";
        for cut in 0..reply.len() {
            assert_eq!(whole_reply(&reply[..cut]).unwrap(), None);
        }
        assert_eq!(
            whole_reply(reply).unwrap(),
            Some((503, reply.len() - 2, false))
        );
    }
}
