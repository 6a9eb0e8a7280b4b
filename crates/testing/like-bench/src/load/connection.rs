//! As little HTTP/1.1 as the load needs: one request at a time, replies with a length.

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::request::Text;
use super::{Endpoint, Ids, Request, Tokens};

pub struct Connection {
    stream: TcpStream,
    /// What stands between the path and the token in every request.
    headers: String,
    key: String,
    tokens: Option<Tokens>,
    /// The request, and then its reply.
    buffer: Text,
    body: Text,
    /// The last reply said `Connection: close`.
    pub is_spent: bool,
}

impl Connection {
    pub async fn open(endpoint: &Endpoint, ids: Ids, tokens: Option<Tokens>) -> Result<Self> {
        let Endpoint { address, token } = endpoint;
        let stream = TcpStream::connect(address)
            .await
            .with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        let text = |capacity| Text {
            bytes: Vec::with_capacity(capacity),
            ids,
        };
        Ok(Self {
            stream,
            headers: format!(" HTTP/1.1\r\nhost: {address}\r\nauthorization: Bearer "),
            key: token.clone(),
            tokens,
            buffer: text(4096),
            body: text(0),
            is_spent: false,
        })
    }

    /// Returns the reply's status and body.
    pub async fn send(&mut self, request: &Request) -> Result<(u16, &[u8])> {
        self.write(request)?;
        let buffer = &mut self.buffer.bytes;
        self.stream.write_all(buffer).await?;

        buffer.clear();
        loop {
            let read = self.stream.read_buf(buffer).await?;
            ensure!(read > 0, "the connection was closed");
            if let Some((status, body_start, closes)) = whole_reply(buffer)? {
                self.is_spent = closes;
                return Ok((status, &buffer[body_start..]));
            }
        }
    }

    fn write(&mut self, request: &Request) -> Result<()> {
        let token = match &self.tokens {
            None => &self.key,
            Some(tokens) => (request.user())
                .and_then(|user| tokens.get(user as usize - 1))
                .context("its user has no token")?,
        };
        let (out, body) = (&mut self.buffer, &mut self.body);
        out.bytes.clear();
        request.write_method_and_path(out);
        request.write_headers(out.put(&self.headers).put(token).put("\r\n"));
        request.write_body(body);
        if !body.bytes.is_empty() {
            out.put("content-type: application/json\r\ncontent-length: ");
            out.put(itoa::Buffer::new().format(body.bytes.len()));
            out.put("\r\n");
        }
        out.put("\r\n").bytes.append(&mut body.bytes);
        Ok(())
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
