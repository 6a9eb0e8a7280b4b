//! A caller's steps over HTTP. They use none of the service's own types, so tests see the wire.

use std::fmt::Display;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::header::HeaderMap;
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};

use crate::wait::{PATIENCE, eventually_eq};

/// Percent-encodes an id for a path or a query.
pub fn encode(id: impl Display) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(&id.to_string(), RESERVED).to_string()
}

#[derive(Clone, Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the text is JSON.
    pub body: Value,
}

impl Reply {
    /// Sends a request made with [`Api::request`]. An error means that no whole reply came.
    pub async fn to(request: RequestBuilder) -> reqwest::Result<Self> {
        let response = request.send().await?;
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await?;
        let body = serde_json::from_str(&text).unwrap_or_default();
        Ok(Self {
            status,
            headers,
            text,
            body,
        })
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
        assert_eq!(self.status, status, "{}", self.text);
        assert_eq!(
            self.header("content-type"),
            Some("application/problem+json"),
            "{}",
            self.text
        );
        assert_eq!(self.body["status"], status, "{}", self.text);
        assert!(
            self.body["title"].is_string() && self.body["detail"].is_string(),
            "{}",
            self.text
        );
        if matches!(status, 429 | 503) {
            assert!(
                self.header("retry-after").is_some(),
                "no Retry-After: {}",
                self.text
            );
        }
        self.body
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }
}

/// A caller of one instance. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Api {
    client: Client,
    url: String,
    token: Option<String>,
}

impl Api {
    pub fn new(url: String, token: Option<&str>) -> Self {
        let builder = Client::builder().no_proxy().tls_built_in_root_certs(false);
        let client = builder.timeout(PATIENCE).build().unwrap();
        Self {
            client,
            url,
            token: token.map(str::to_owned),
        }
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    /// The same caller with another key, or none.
    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self {
            token: token.map(str::to_owned),
            ..self.clone()
        }
    }

    /// A request with the key, for [`Reply::to`]. `path` is sent as it is given.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    pub async fn send(&self, method: Method, path: &str) -> Reply {
        Reply::to(self.request(method, path)).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(body))
            .await
            .unwrap()
    }

    /// Whether the instance is up and answers `path` with 200.
    pub async fn is_ok(&self, path: &str) -> bool {
        Reply::to(self.request(Method::GET, path))
            .await
            .is_ok_and(|reply| reply.status == 200)
    }

    /// PUT, DELETE or GET of one toggle, for tests in which the instance may not answer.
    pub async fn try_toggle(
        &self,
        method: Method,
        kind: &str,
        item: impl Display,
        action: &str,
        user: impl Display,
    ) -> reqwest::Result<Reply> {
        let path = format!(
            "/v1/items/{kind}/{}/{action}/{}",
            encode(item),
            encode(user)
        );
        Reply::to(self.request(method, &path)).await
    }

    pub async fn like(&self, kind: &str, item: impl Display, user: impl Display) -> Reply {
        self.try_toggle(Method::PUT, kind, item, "like", user)
            .await
            .unwrap()
    }

    pub async fn unlike(&self, kind: &str, item: impl Display, user: impl Display) -> Reply {
        self.try_toggle(Method::DELETE, kind, item, "like", user)
            .await
            .unwrap()
    }

    /// Whether the user likes the item, and its count.
    pub async fn state(&self, kind: &str, item: impl Display, user: impl Display) -> Reply {
        self.try_toggle(Method::GET, kind, item, "like", user)
            .await
            .unwrap()
    }

    /// A feed page as `user` sees it.
    pub async fn feed(&self, kind: &str, items: &[impl Display], user: impl Display) -> Reply {
        let ids = items.iter().map(encode).collect::<Vec<_>>().join(",");
        self.get(&format!("/v1/items/{kind}?ids={ids}&user={}", encode(user)))
            .await
    }

    pub async fn batch(&self, writes: &[Value]) -> Reply {
        self.post("/v1/batch", &json!({ "writes": writes })).await
    }

    pub async fn status(&self) -> Value {
        self.get("/v1/status").await.ok()
    }

    /// One sink's part of the status, such as `post.like.column`. Null if it is not listed.
    pub async fn sink(&self, name: &str) -> Value {
        let status = self.status().await;
        let mut sinks = status["sinks"].as_array().into_iter().flatten();
        sinks
            .find(|sink| sink["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    /// Waits until the ledger and every sink have every write.
    pub async fn settle(&self) {
        eventually_eq(Ok(()), || async {
            match Reply::to(self.request(Method::GET, "/v1/status")).await {
                Ok(reply) if reply.body["settled"] == true => Ok(()),
                Ok(reply) => Err(format!("not settled: {}", reply.text)),
                Err(error) => Err(error.to_string()),
            }
        })
        .await;
    }
}
