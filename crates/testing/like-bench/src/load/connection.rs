//! As little HTTP/1.1 as the load needs: one request at a time, and replies with a length.

use std::fmt::Write;
use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::input::{Ids, Request};

pub struct Connection {
    stream: TcpStream,
    host: String,
    request: String,
    body: String,
    reply: Vec<u8>,
    /// Whether the last reply said `Connection: close`.
    pub is_closed: bool,
}

impl Connection {
    pub async fn open(address: SocketAddr) -> Result<Self> {
        let stream = TcpStream::connect(address).await;
        let stream = stream.with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        Ok(Self {
            stream,
            host: address.to_string(),
            request: String::new(),
            body: String::new(),
            reply: Vec::with_capacity(4096),
            is_closed: false,
        })
    }

    /// Returns the reply's status and body.
    pub async fn send(&mut self, request: &Request, ids: Ids, token: &str) -> Result<(u16, &[u8])> {
        let (out, body) = (&mut self.request, &mut self.body);
        out.clear();
        body.clear();
        request.write(ids, out, body)?;
        out.extend(["host: ", &self.host, "\r\nauthorization: Bearer ", token]);
        if !body.is_empty() {
            out.push_str("\r\ncontent-type: application/json");
            write!(out, "\r\ncontent-length: {}", body.len())?;
        }
        out.extend(["\r\n\r\n", body.as_str()]);
        self.stream.write_all(out.as_bytes()).await?;

        self.reply.clear();
        loop {
            let read = self.stream.read_buf(&mut self.reply).await?;
            ensure!(read > 0, "the connection was closed");
            if let Some((status, body_start, closes)) = whole_reply(&self.reply)? {
                self.is_closed = closes;
                return Ok((status, &self.reply[body_start..]));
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
    let headers = || reply.headers.iter();
    let header = |name| headers().find(|header| header.name.eq_ignore_ascii_case(name));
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
        let whole = whole_reply(reply).unwrap();
        assert_eq!(whole, Some((503, reply.len() - 2, false)));
    }
}
