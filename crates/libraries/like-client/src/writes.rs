//! Toggles, tallies and batches.

use std::fmt::Display;

use chrono::{DateTime, SecondsFormat, Utc};
use like_wire::{BatchReply, BatchResult, Tallied, Written};
use reqwest::{Method, header::CONTENT_LENGTH};
use serde::Serialize;
use serde_json::json;
use uuid::Uuid;

use crate::{
    Client, Error,
    call::{Resend, path},
};

/// One user's toggle on one item.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Edge {
    pub kind: String,
    pub item: String,
    pub action: String,
    pub user: String,
}

impl Edge {
    pub fn new(kind: &str, item: impl Display, action: &str, user: impl Display) -> Self {
        Self {
            kind: kind.into(),
            item: item.to_string(),
            action: action.into(),
            user: user.to_string(),
        }
    }

    pub(crate) fn path(&self) -> Result<String, Error> {
        path(&["items", &self.kind, &self.item, &self.action, &self.user])
    }
}

/// One addition to a tally. It has a key of its own, so it counts once however often it is sent:
/// make a new one for each view.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Tally {
    kind: String,
    item: String,
    action: String,
    user: Option<String>,
    idempotency_key: Option<String>,
}

impl Tally {
    pub fn new(kind: &str, item: impl Display, action: &str) -> Self {
        Self {
            kind: kind.into(),
            item: item.to_string(),
            action: action.into(),
            user: None,
            idempotency_key: Some(Uuid::new_v4().to_string()),
        }
    }

    pub fn user(mut self, user: impl Display) -> Self {
        self.user = Some(user.to_string());
        self
    }

    /// Uses your key, such as the id of the message that you are handling.
    pub fn key(mut self, key: impl Display) -> Self {
        self.idempotency_key = Some(key.to_string());
        self
    }

    /// Spares the service from keeping a key. The addition is then never tried again.
    pub fn without_key(mut self) -> Self {
        self.idempotency_key = None;
        self
    }
}

/// One write of a batch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Write {
    Toggle {
        #[serde(flatten)]
        edge: Edge,
        active: bool,
        at: Option<DateTime<Utc>>,
    },
    Tally(Tally),
}

impl Write {
    pub fn toggle(edge: Edge, active: bool) -> Self {
        let at = None;
        Self::Toggle { edge, active, at }
    }

    /// See [`Client::toggle_at`].
    pub fn toggle_at(edge: Edge, active: bool, at: impl Into<DateTime<Utc>>) -> Self {
        let at = Some(at.into());
        Self::Toggle { edge, active, at }
    }

    fn is_safe_to_resend(&self) -> bool {
        match self {
            Self::Toggle { at, .. } => at.is_some(),
            Self::Tally(tally) => tally.idempotency_key.is_some(),
        }
    }
}

/// A header loses the spaces around it and cannot hold control characters, while JSON keeps any key.
fn fits_header(key: &str) -> bool {
    key.bytes().all(|byte| byte.is_ascii_graphic())
}

impl Client {
    /// Turns a toggle on or off. It is sent once, since a retried like could land after the same
    /// user's unlike. [`Self::toggle_at`] has no such risk.
    pub async fn toggle(&self, edge: &Edge, active: bool) -> Result<Written, Error> {
        self.set(edge, active, None).await
    }

    /// The same, with the time at which the user did it. It never undoes a later write, so it is
    /// tried again. It needs a key, and a clock that agrees with the service's.
    pub async fn toggle_at(
        &self,
        edge: &Edge,
        active: bool,
        at: impl Into<DateTime<Utc>>,
    ) -> Result<Written, Error> {
        self.set(edge, active, Some(at.into())).await
    }

    async fn set(
        &self,
        edge: &Edge,
        active: bool,
        at: Option<DateTime<Utc>>,
    ) -> Result<Written, Error> {
        let Ok(path) = edge.path() else {
            let edge = edge.clone();
            return self.batch_of_one(Write::Toggle { edge, active, at }).await;
        };
        let method = if active { Method::PUT } else { Method::DELETE };
        let query = at.map(|at| ("at", at.to_rfc3339_opts(SecondsFormat::Micros, true)));
        let request = self.request(method, &path).query(query.as_slice());
        // Some proxies refuse a write that states no length.
        let request = request.header(CONTENT_LENGTH, 0);
        self.send(request, Resend::when(at.is_some())).await
    }

    /// Adds one to a tally.
    pub async fn tally(&self, tally: &Tally) -> Result<Tallied, Error> {
        let key = tally.idempotency_key.as_deref();
        let path = path(&["items", &tally.kind, &tally.item, &tally.action]).ok();
        let Some(path) = path.filter(|_| key.is_none_or(fits_header)) else {
            let Written { changed, count, .. } =
                self.batch_of_one(Write::Tally(tally.clone())).await?;
            return Ok(Tallied { changed, count });
        };
        let mut request = (self.request(Method::POST, &path)).json(&json!({ "user": tally.user }));
        if let Some(key) = key {
            request = request.header("Idempotency-Key", key);
        }
        self.send(request, Resend::when(key.is_some())).await
    }

    /// Makes up to 1,000 writes. Each succeeds or fails by itself, and one that fails is not tried
    /// again. A tally's result has `active` set.
    pub async fn batch(&self, writes: &[Write]) -> Result<Vec<Result<Written, Error>>, Error> {
        let resend = Resend::when(writes.iter().all(Write::is_safe_to_resend));
        let request = (self.request(Method::POST, "/v1/batch")).json(&json!({ "writes": writes }));
        let reply: BatchReply = self.send(request, resend).await?;
        if reply.results.len() != writes.len() {
            return Err(Error::incomplete());
        }
        let result = |result| match result {
            BatchResult::Written(written) => Ok(written),
            BatchResult::Tallied(Tallied { changed, count }) => Ok(Written {
                active: true,
                changed,
                count,
            }),
            BatchResult::Failed { error } => Err(error.into()),
        };
        Ok(reply.results.into_iter().map(result).collect())
    }

    /// Sends a write as a batch of one, because its ids or key do not fit a URL or a header.
    async fn batch_of_one(&self, write: Write) -> Result<Written, Error> {
        let result = self.batch(&[write]).await?.pop();
        result.ok_or_else(Error::incomplete)?
    }
}
