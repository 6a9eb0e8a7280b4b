//! One method for each route.

use std::fmt::Display;

use like_wire::{
    AuditPage, BatchReply, BatchResult, Job, JobRequest, Problem, Repair, Status, Tallied,
    ToggleState, Verify, Written,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::json;

use crate::{Client, Edge, Error, Feed, ItemRef, ItemState};

#[derive(Deserialize)]
struct Page {
    items: Vec<ItemState>,
}

#[derive(Serialize)]
struct BatchWrite<'a> {
    #[serde(flatten)]
    edge: &'a Edge,
    active: bool,
}

pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

/// A URL cannot hold the ids `.` and `..`, however they are encoded.
pub(crate) fn is_dots(id: &str) -> bool {
    matches!(id, "." | "..")
}

/// An edge's path, if it has one.
fn path(edge: &Edge) -> Option<String> {
    let segments = [&edge.kind, &edge.item, &edge.action, &edge.user].map(|text| encode(text));
    (!is_dots(&edge.item) && !is_dots(&edge.user))
        .then(|| format!("/v1/items/{}", segments.join("/")))
}

fn incomplete() -> Error {
    Error::Unexpected {
        status: 200,
        cause: "it lacks what was asked for".into(),
    }
}

impl Client {
    /// Turns a toggle on or off.
    pub async fn toggle(&self, edge: &Edge, active: bool) -> Result<Written, Error> {
        let Some(path) = path(edge) else {
            let result = self.batch(&[(edge.clone(), active)]).await?.pop();
            return Ok(result.ok_or_else(incomplete)??);
        };
        let method = if active { Method::PUT } else { Method::DELETE };
        self.send(self.request(method, &path)).await
    }

    /// Whether a toggle is on, and its item's count.
    pub async fn state(&self, edge: &Edge) -> Result<ToggleState, Error> {
        if let Some(path) = path(edge) {
            return self.send(self.request(Method::GET, &path)).await;
        }
        let feed = Feed::new(&edge.kind, [&edge.item]).user(&edge.user);
        let item = self.feed(&feed.actions(&[&edge.action])).await?.pop();
        let state = |item: ItemState| {
            Some(ToggleState {
                active: *item.active.get(&edge.action)?,
                count: *item.counts.get(&edge.action)?,
            })
        };
        item.and_then(state).ok_or_else(incomplete)
    }

    /// Items of one kind, in the order asked.
    pub async fn feed(&self, feed: &Feed) -> Result<Vec<ItemState>, Error> {
        let list = |texts: &[String]| {
            let texts: Vec<_> = texts.iter().map(|text| encode(text)).collect();
            texts.join(",")
        };
        let mut path = format!("/v1/items/{}?ids={}", encode(&feed.kind), list(&feed.ids));
        if let Some(user) = &feed.user {
            path += &format!("&user={}", encode(user));
        }
        if !feed.actions.is_empty() {
            path += &format!("&actions={}", list(&feed.actions));
        }
        let page: Page = self.send(self.request(Method::GET, &path)).await?;
        Ok(page.items)
    }

    /// The counts of items of any kinds, in the order asked.
    pub async fn lookup(&self, items: &[ItemRef]) -> Result<Vec<ItemState>, Error> {
        let page: Page = self.post("/v1/lookup", &json!({ "items": items })).await?;
        Ok(page.items)
    }

    /// Like [`Self::lookup`], with the toggles that this user has on.
    pub async fn lookup_for(
        &self,
        user: impl Display,
        items: &[ItemRef],
    ) -> Result<Vec<ItemState>, Error> {
        let body = json!({ "user": user.to_string(), "items": items });
        Ok(self.post::<Page>("/v1/lookup", &body).await?.items)
    }

    /// Turns up to 1,000 toggles on or off. Each succeeds or fails by itself.
    pub async fn batch(
        &self,
        writes: &[(Edge, bool)],
    ) -> Result<Vec<Result<Written, Problem>>, Error> {
        let writes: Vec<_> = (writes.iter())
            .map(|(edge, active)| BatchWrite {
                edge,
                active: *active,
            })
            .collect();
        let reply: BatchReply = self.post("/v1/batch", &json!({ "writes": writes })).await?;
        let result = |result| match result {
            BatchResult::Written(written) => Ok(written),
            BatchResult::Tallied(Tallied { changed, count }) => Ok(Written {
                active: true,
                changed,
                count,
            }),
            BatchResult::Failed { error } => Err(error),
        };
        Ok(reply.results.into_iter().map(result).collect())
    }

    /// Starts a job. Follow it with [`Self::job`].
    pub async fn start_job(&self, request: &JobRequest) -> Result<Job, Error> {
        self.post("/v1/jobs", request).await
    }

    pub async fn job(&self, id: &str) -> Result<Job, Error> {
        self.send(self.request(Method::GET, &format!("/v1/jobs/{}", encode(id))))
            .await
    }

    pub async fn status(&self) -> Result<Status, Error> {
        self.send(self.request(Method::GET, "/v1/status")).await
    }

    /// One page of a verification. Call again with its `next` as the cursor, until there is none.
    pub async fn verify(&self, request: &Verify) -> Result<AuditPage, Error> {
        self.post("/v1/verify", request).await
    }

    /// One page of a repair, continued as [`Self::verify`] is.
    pub async fn repair(&self, request: &Repair) -> Result<AuditPage, Error> {
        self.post("/v1/repair", request).await
    }

    async fn post<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.send(self.request(Method::POST, path).json(body)).await
    }
}
