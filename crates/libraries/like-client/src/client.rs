//! The connection, and its settings.

use std::{fmt, time::Duration};

use reqwest::{header::HeaderValue, redirect::Policy};
use url::{Host, Url};

use crate::Error;

/// Longer than the service's own deadline, so that its reason arrives first.
const TIMEOUT: Duration = Duration::from_secs(10);
const RETRIES: usize = 3;
/// Shorter than the service's, so that no write is sent on a connection that is being closed.
const IDLE_LIMIT: Duration = Duration::from_secs(50);

/// A caller of the like service. Clones share their connections, and are cheap.
#[derive(Clone)]
pub struct Client {
    pub(crate) http: reqwest::Client,
    base: String,
    pub(crate) bearer: Option<HeaderValue>,
    pub(crate) timeout: Duration,
    pub(crate) retries: usize,
}

impl Client {
    /// `url` is where the API is, such as `http://127.0.0.1:8080`. It may have a path.
    pub fn new(url: &str, token: &str) -> Result<Self, Error> {
        Self::anonymous(url)?.with_token(token)
    }

    /// A client without a token, which can read public counts.
    pub fn anonymous(url: &str) -> Result<Self, Error> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && (url.password(), url.query(), url.fragment()) == (None, None, None)
                && url.username().is_empty()
        };
        let url = (Url::parse(url).ok().filter(is_plain))
            .ok_or_else(|| Error::Setup("the URL must look like http://host:8080".into()))?;
        let mut http = reqwest::Client::builder()
            .pool_idle_timeout(IDLE_LIMIT)
            .redirect(Policy::none());
        // A proxy would send loopback requests to its own machine.
        if match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        } {
            // With no proxy and no redirect, plain HTTP never needs the roots, which are slow to load.
            http = (http.no_proxy()).tls_built_in_root_certs(url.scheme() == "https");
        }
        Ok(Self {
            http: http.build().map_err(Error::Transport)?,
            base: url.as_str().trim_end_matches('/').into(),
            bearer: None,
            timeout: TIMEOUT,
            retries: RETRIES,
        })
    }

    /// A client for `LIKES_URL`, with `LIKES_TOKEN`.
    pub fn from_env() -> Result<Self, Error> {
        let get = |name| std::env::var(name).map_err(|why| Error::Setup(format!("{name}: {why}")));
        Self::new(&get("LIKES_URL")?, &get("LIKES_TOKEN")?)
    }

    /// Calls with this key or end user's token.
    pub fn with_token(self, token: &str) -> Result<Self, Error> {
        let mut bearer = HeaderValue::from_str(&format!("Bearer {}", token.trim()))
            .map_err(|_| Error::Setup("the token must not hold a control character".into()))?;
        bearer.set_sensitive(true);
        let bearer = Some(bearer);
        Ok(Self { bearer, ..self })
    }

    /// Sets how long a whole call may take, with its retries. The default is 10 s.
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets how often a call is tried again, where that is safe. The default is 3.
    pub fn with_retries(self, retries: usize) -> Self {
        Self { retries, ..self }
    }

    pub fn url(&self) -> &str {
        &self.base
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut client = f.debug_struct("Client");
        client.field("url", &self.base).finish_non_exhaustive()
    }
}
