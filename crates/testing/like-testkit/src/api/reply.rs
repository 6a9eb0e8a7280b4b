//! What the service answered, in one shape whether like-client or a raw request asked.

use like_client::Error;
use reqwest::RequestBuilder;
use reqwest::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub text: String,
    /// Null unless the text is JSON.
    pub body: Value,
    /// In seconds.
    pub retry_after: Option<u64>,
    /// like-client shows none.
    headers: Option<HeaderMap>,
}

impl Reply {
    /// Sends a request made with [`crate::Api::request`]. An error means that no whole reply came.
    pub async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        let retry_after = headers.get(RETRY_AFTER);
        Ok(Self {
            status,
            body: serde_json::from_str(&text).unwrap_or_default(),
            text,
            retry_after: retry_after.and_then(|value| value.to_str().ok()?.parse().ok()),
            headers: Some(headers),
        })
    }

    /// The outcome of a call of like-client, which must have reached the service. Any success
    /// shows as 200.
    #[track_caller]
    pub fn of(outcome: Result<impl Serialize, Error>) -> Self {
        let retry_after = outcome.as_ref().err().and_then(Error::retry_after);
        let (status, body) = match outcome {
            Ok(value) => (200, json!(value)),
            Err(Error::Problem { problem, .. }) => (problem.status, json!(problem)),
            Err(error) => panic!("{error:?}"),
        };
        Self {
            status,
            text: body.to_string(),
            body,
            retry_after: retry_after.map(|wait| wait.as_secs()),
            headers: None,
        }
    }

    /// The body of a reply that must be a 200.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text);
        self.body
    }

    /// The body of a reply that must be an RFC 9457 problem with this status.
    #[track_caller]
    pub fn problem(self, status: u16) -> Value {
        let Self { text, body, .. } = &self;
        assert_eq!(self.status, status, "{text}");
        // like-client takes nothing else for a problem.
        if let Some(headers) = &self.headers {
            assert_eq!(headers[CONTENT_TYPE], "application/problem+json", "{text}");
        }
        assert_eq!(body["status"], status, "{text}");
        assert!(
            body["title"].is_string() && body["detail"].is_string(),
            "{text}"
        );
        if matches!(status, 429 | 503) {
            assert!(self.retry_after.is_some(), "no Retry-After: {text}");
        }
        self.body
    }

    #[track_caller]
    pub fn header(&self, name: &str) -> Option<&str> {
        let headers = self.headers.as_ref();
        let headers = headers.expect("only a raw request shows its reply's headers");
        headers.get(name)?.to_str().ok()
    }
}
