//! A caller of one instance. Its ordinary steps go through like-client, and a test of the wire
//! itself spells its own requests.

mod reply;
mod steps;

use std::fmt::Display;

use like_client::Client;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::{Method, RequestBuilder};
use serde_json::Value;

pub use self::reply::Reply;
pub use self::steps::toggle;
use crate::wait::PATIENCE;

/// Percent-encodes an id for a path or a query.
pub fn encode(id: impl Display) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(&id.to_string(), RESERVED).to_string()
}

/// Clones share their connections.
#[derive(Clone, Debug)]
pub struct Api {
    anonymous: Client,
    http: reqwest::Client,
    token: Option<String>,
}

impl Api {
    pub fn new(url: String, token: Option<&str>) -> Self {
        let client = Client::anonymous(&url).unwrap().with_timeout(PATIENCE);
        let http = reqwest::Client::builder().no_proxy().timeout(PATIENCE);
        Self {
            anonymous: client.with_retries(0),
            http: http.tls_built_in_root_certs(false).build().unwrap(),
            token: token.map(str::to_owned),
        }
    }

    pub fn url(&self) -> &str {
        self.anonymous.url()
    }

    /// The same caller with another key, or none.
    pub fn with_token(&self, token: Option<&str>) -> Self {
        Self {
            token: token.map(str::to_owned),
            ..self.clone()
        }
    }

    /// A client that never tries again, so that a test sees each refusal.
    pub fn client(&self) -> Client {
        match &self.token {
            Some(token) => self.anonymous.clone().with_token(token).unwrap(),
            None => self.anonymous.clone(),
        }
    }

    /// A request with the key, for [`Reply::to`]. `path` is sent as it is given.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, format!("{}{path}", self.url()));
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
}
