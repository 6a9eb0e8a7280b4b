//! Counts and states of items.

use std::{fmt::Display, time::Duration};

use futures_util::{StreamExt, TryStreamExt, stream};
use like_wire::{ItemState, Page, ToggleState};
use reqwest::Method;
use serde::Serialize;
use serde_json::json;
use tokio::time::timeout;

use crate::{
    Client, Edge, Error,
    call::{Resend, encode, path},
};

/// The service's limit.
const MAX_IDS: usize = 1000;
/// Leaves room for the rest of a URL within the 8 KB that proxies usually take.
const MAX_ID_BYTES: usize = 5000;
const REQUESTS_AT_ONCE: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ItemRef {
    pub kind: String,
    pub id: String,
}

impl ItemRef {
    pub fn new(kind: &str, id: impl Display) -> Self {
        Self {
            kind: kind.into(),
            id: id.to_string(),
        }
    }
}

/// A page of items of one kind to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Feed {
    kind: String,
    ids: Vec<String>,
    user: Option<String>,
    actions: Vec<String>,
}

impl Feed {
    pub fn new(kind: &str, ids: impl IntoIterator<Item = impl Display>) -> Self {
        Self {
            kind: kind.into(),
            ids: ids.into_iter().map(|id| id.to_string()).collect(),
            user: None,
            actions: Vec::new(),
        }
    }

    /// Also reads which toggles this user has on.
    pub fn user(mut self, user: impl Display) -> Self {
        self.user = Some(user.to_string());
        self
    }

    /// Reads only these actions.
    pub fn actions(mut self, actions: &[&str]) -> Self {
        self.actions = actions.iter().map(ToString::to_string).collect();
        self
    }

    /// As many requests as its ids need.
    fn paths(&self) -> Result<Vec<String>, Error> {
        let mut start = format!("{}?", path(&["items", &self.kind])?);
        if let Some(user) = &self.user {
            start += &format!("user={}&", encode(user));
        }
        for action in &self.actions {
            start += &format!("actions={}&", encode(action));
        }
        let ids: Vec<_> = self.ids.iter().map(|id| encode(id)).collect();
        let longest = ids.iter().map(String::len).max().unwrap_or_default();
        let at_once = (MAX_ID_BYTES / (longest + 1)).clamp(1, MAX_IDS);
        let path = |ids: &[String]| format!("{start}ids={}", ids.join(","));
        Ok(ids.chunks(at_once).map(path).collect())
    }
}

/// A page that can be shown whether or not the service answered.
#[derive(Debug)]
pub struct PageOrUnknown {
    /// One for each item asked, in order. `None` is unknown: show no count, rather than zero.
    pub items: Vec<Option<ItemState>>,
    /// Why they are unknown. Log it: a wrong key or id shows nowhere else.
    pub error: Option<Error>,
}

impl PageOrUnknown {
    async fn of(read: impl Future<Output = Result<Vec<ItemState>, Error>>, length: usize) -> Self {
        let (items, error) = match read.await {
            Ok(items) => (items.into_iter().map(Some).collect(), None),
            Err(error) => (vec![None; length], Some(error)),
        };
        Self { items, error }
    }
}

fn require_length(items: Vec<ItemState>, length: usize) -> Result<Vec<ItemState>, Error> {
    let is_whole = items.len() == length;
    is_whole.then_some(items).ok_or_else(Error::incomplete)
}

impl Client {
    /// Whether a toggle is on, and its item's count.
    pub async fn state(&self, edge: &Edge) -> Result<ToggleState, Error> {
        if let Ok(path) = edge.path() {
            return self.get(&path).await;
        }
        let feed = Feed::new(&edge.kind, [&edge.item]).user(&edge.user);
        let item = self.feed(&feed.actions(&[&edge.action])).await?.pop();
        let state = |item: ItemState| {
            Some(ToggleState {
                active: *item.active.get(&edge.action)?,
                count: *item.counts.get(&edge.action)?,
            })
        };
        item.and_then(state).ok_or_else(Error::incomplete)
    }

    /// Any number of items of one kind, in the order asked.
    pub async fn feed(&self, feed: &Feed) -> Result<Vec<ItemState>, Error> {
        let read = |path: String| async move { self.get(&path).await.map(|page: Page| page.items) };
        let pages = stream::iter(feed.paths()?).map(read);
        let items = timeout(self.timeout, pages.buffered(REQUESTS_AT_ONCE).try_concat()).await;
        let items = items.map_err(|_| Error::Timeout(self.timeout))??;
        require_length(items, feed.ids.len())
    }

    /// Like [`Self::feed`], but it never fails, and never takes longer than `limit`.
    pub async fn feed_or_unknown(&self, feed: &Feed, limit: Duration) -> PageOrUnknown {
        let hasty = self.clone().with_timeout(limit);
        PageOrUnknown::of(hasty.feed(feed), feed.ids.len()).await
    }

    /// Up to 1,000 items of any kinds, in the order asked. With a user, also the toggles that they
    /// have on.
    pub async fn lookup(
        &self,
        user: Option<&str>,
        items: &[ItemRef],
    ) -> Result<Vec<ItemState>, Error> {
        let body = json!({ "user": user, "items": items });
        let request = self.request(Method::POST, "/v1/lookup").json(&body);
        let page: Page = self.send(request, Resend::Safe).await?;
        require_length(page.items, items.len())
    }

    /// Like [`Self::lookup`], but it never fails, and never takes longer than `limit`.
    pub async fn lookup_or_unknown(
        &self,
        user: Option<&str>,
        items: &[ItemRef],
        limit: Duration,
    ) -> PageOrUnknown {
        let hasty = self.clone().with_timeout(limit);
        PageOrUnknown::of(hasty.lookup(user, items), items.len()).await
    }
}
