//! The keys that an issuer publishes (JWKS).
//!
//! One task fetches them: on a schedule, and sooner when a token names a key that is not known. It
//! pauses after each fetch, so that no caller can make it flood the issuer. A fetch that fails leaves
//! the keys as they were.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use like_runtime::{config::PrivateCa, telemetry::Task};
use reqwest::{Client, Url};
use serde::Deserialize;
use tokio::{
    sync::watch,
    time::{sleep, timeout},
};

use crate::{error::TokenError, key::Key};

const COOLDOWN: Duration = Duration::from_secs(5);
const FETCH_LIMIT: Duration = Duration::from_secs(3);
const MAX_BYTES: usize = 1 << 20;
pub const NO_KEY: &str =
    "the set has no key for signatures that is RSA of 2048 bits or more, P-256, P-384 or Ed25519";

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Fetching,
    CoolingDown,
    Idle,
}

#[derive(Default)]
struct State {
    phase: Phase,
    keys: Vec<Arc<Key>>,
    /// Whether the last fetch succeeded.
    is_current: bool,
}

pub struct Jwks {
    client: Client,
    url: Url,
    refresh: Duration,
    state: watch::Sender<State>,
}

#[derive(Deserialize)]
struct Document {
    /// Each is read by itself: a key of a kind that is not supported must not spoil the others.
    keys: Vec<serde_json::Value>,
}

impl Jwks {
    pub fn new(url: Url, refresh: Duration, ca: Option<&PrivateCa>) -> Result<Self> {
        let client = PrivateCa::http_client(ca)?
            .user_agent(concat!("like-api/", env!("CARGO_PKG_VERSION")))
            .timeout(FETCH_LIMIT)
            // A redirect must not give up TLS.
            .https_only(url.scheme() == "https")
            .pool_max_idle_per_host(0);
        Ok(Self {
            client: client.build()?,
            url,
            refresh,
            state: watch::Sender::default(),
        })
    }

    /// The keys that a token with this `kid` could have been signed with. There is at least one.
    pub async fn keys_for(&self, id: Option<&str>) -> Result<Vec<Arc<Key>>, TokenError> {
        let find = |state: &State| {
            let keys = state.keys.iter().filter(|key| key.matches_id(id));
            match keys.cloned().collect::<Vec<_>>() {
                keys if !keys.is_empty() => Ok(keys),
                _ if state.is_current => Err(TokenError::UnknownKey),
                _ => Err(TokenError::KeysUnavailable),
            }
        };
        if let Ok(keys) = find(&self.state.borrow()) {
            return Ok(keys);
        }
        self.transition(Phase::Idle, Phase::Fetching);
        let mut state = self.state.subscribe();
        let fetched = state.wait_for(|state| state.phase != Phase::Fetching).await;
        find(&*fetched.map_err(|_| TokenError::KeysUnavailable)?)
    }

    pub async fn keep_fresh(&self) {
        let task = Task::on_demand("jwks", "jwt.jwks_url");
        let cooldown = COOLDOWN.min(self.refresh);
        let mut state = self.state.subscribe();
        loop {
            let fetched = task.attempt(self.fetch()).await;
            let is_current = fetched.is_ok();
            if fetched.as_ref().is_ok_and(|keys| keys.is_empty()) {
                task.failed(NO_KEY);
            }
            self.state.send_modify(|state| {
                (state.phase, state.is_current) = (Phase::CoolingDown, is_current);
                if let Ok(keys) = fetched {
                    state.keys = keys;
                }
            });
            sleep(cooldown).await;
            self.transition(Phase::CoolingDown, Phase::Idle);
            if is_current {
                let wanted = state.wait_for(|state| state.phase == Phase::Fetching);
                drop(timeout(self.refresh - cooldown, wanted).await);
            }
            self.transition(Phase::Idle, Phase::Fetching);
        }
    }

    fn transition(&self, from: Phase, to: Phase) {
        self.state.send_if_modified(|state| {
            let is_due = state.phase == from;
            if is_due {
                state.phase = to;
            }
            is_due
        });
    }

    /// The keys that can check a token. An empty list means that the issuer has withdrawn them all.
    pub async fn fetch(&self) -> Result<Vec<Arc<Key>>> {
        // The address may hold a password.
        let failed = |error: reqwest::Error| error.without_url();
        let response = self.client.get(self.url.clone()).send().await;
        let response = response.and_then(|response| response.error_for_status());
        let mut response = response.map_err(failed)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            ensure!(body.len() <= MAX_BYTES, "the reply is over 1 MiB");
        }
        let document: Document = serde_json::from_slice(&body)
            .context("the reply is not a key set; use the issuer's `jwks_uri`")?;
        let read = |jwk| Key::from_jwk(serde_json::from_value(jwk).ok()?).ok();
        Ok(document
            .keys
            .into_iter()
            .filter_map(read)
            .map(Arc::new)
            .collect())
    }
}
