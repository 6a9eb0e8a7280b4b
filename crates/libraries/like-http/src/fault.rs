//! The limits on a request, and the ways to break them.

use std::time::Duration;

use actix_http::{StatusCode, error::ParseError};

/// These three are the parser's own.
const MAX_URL: usize = 65_534;
const MAX_HEADERS: usize = 96;
pub const MAX_HEAD: usize = 128 << 10;

pub const MAX_BODY: usize = 4 << 20;
pub const HEAD_TIME: Duration = Duration::from_secs(5);
pub const BODY_TIME: Duration = Duration::from_secs(10);
pub const REPLY_TIME: Duration = Duration::from_secs(15);

/// Why a request cannot be read. The message goes on from the name of its [`Fault::part`], and never
/// quotes the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    #[error("is not HTTP/1.1; TLS must end at a proxy in front of the service")]
    NotHttp,
    #[error(
        "must have every character that is not plain ASCII percent-encoded, and spaces and # too"
    )]
    BadUrl,
    #[error("must be at most {MAX_URL} bytes long; POST /v1/lookup takes ids that do not fit")]
    LongUrl,
    #[error(
        "must be well formed, with one Host and at most one length of the body; an HTTP/1.0 POST needs Content-Length"
    )]
    BadHeaders,
    #[error("must be at most {MAX_HEADERS}, and {} KiB with the request's line", MAX_HEAD >> 10)]
    LongHeaders,
    #[error("did not arrive within {} s", HEAD_TIME.as_secs())]
    LateHeaders,
    #[error("have no room: too many long ones are arriving at once")]
    CrowdedHeaders,
    #[error("is cut short, or its chunks are malformed")]
    BadBody,
    #[error("must be at most {} MiB", MAX_BODY >> 20)]
    LongBody,
    #[error("did not arrive within {} s", BODY_TIME.as_secs())]
    LateBody,
    #[error("has no room: too many large ones are arriving at once")]
    CrowdedBody,
}

impl Fault {
    pub(crate) fn in_head(error: &ParseError, head: &[u8]) -> Self {
        let url = head.split(|byte| *byte == b' ').nth(1);
        match error {
            _ if url.is_some_and(|url| url.len() > MAX_URL) => Self::LongUrl,
            ParseError::TooLarge => Self::LongHeaders,
            ParseError::Uri(_) | ParseError::RequestTarget => Self::BadUrl,
            _ => match head.split(|byte| *byte == b'\n').next().unwrap_or_default() {
                line if !line.trim_ascii_end().ends_with(b" HTTP/1.1") => Self::NotHttp,
                _ if matches!(error, ParseError::Version) => Self::BadUrl,
                _ => Self::BadHeaders,
            },
        }
    }

    pub fn part(self) -> &'static str {
        match self {
            Self::NotHttp => "request",
            Self::BadUrl | Self::LongUrl => "URL",
            Self::BadHeaders | Self::LongHeaders | Self::LateHeaders | Self::CrowdedHeaders => {
                "headers"
            }
            Self::BadBody | Self::LongBody | Self::LateBody | Self::CrowdedBody => "body",
        }
    }

    pub fn status(self) -> StatusCode {
        match self {
            Self::NotHttp | Self::BadUrl | Self::BadHeaders | Self::BadBody => {
                StatusCode::BAD_REQUEST
            }
            Self::LongUrl => StatusCode::URI_TOO_LONG,
            Self::LongHeaders => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::LongBody => StatusCode::PAYLOAD_TOO_LARGE,
            Self::LateHeaders | Self::LateBody => StatusCode::REQUEST_TIMEOUT,
            Self::CrowdedHeaders | Self::CrowdedBody => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

#[cfg(test)]
mod tests {
    use actix_http::h1::Codec;
    use tokio_util::codec::Decoder;

    use super::*;

    #[actix_web::test]
    async fn a_head_that_cannot_be_parsed_is_told_why() {
        let get = |url: &str, headers: &str| format!("GET {url} HTTP/1.1\r\n{headers}\r\n");
        let (host, long) = ("Host: a\r\n", |bytes: usize| "/".repeat(bytes));
        for (head, fault) in [
            ("\x16\x03\x01\x02\0\x01".into(), Fault::NotHttp),
            ("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(), Fault::NotHttp),
            (get("/a b", host), Fault::BadUrl),
            (get("/a#b", host), Fault::BadUrl),
            (get(&long(MAX_URL + 1), host), Fault::LongUrl),
            (format!("GET {}", long(MAX_HEAD)), Fault::LongUrl),
            (get("/", "Host: a\r\nA b: c\r\n"), Fault::BadHeaders),
            (get("/", &host.repeat(MAX_HEADERS + 1)), Fault::LongHeaders),
        ] {
            let mut buffer = head.as_str().into();
            let error = Codec::default().decode(&mut buffer).unwrap_err();
            assert_eq!(Fault::in_head(&error, &buffer), fault, "{head:.40}");
        }
    }
}
