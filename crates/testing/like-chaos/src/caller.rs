//! Sends requests to one instance, and records what comes of each.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use like_testkit::Api;
use like_wire::{BatchReply, BatchResult, ListPage, ToggleState, UserEntry, Written};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::json;

use crate::{
    history::{Edge, Outcome, USERS},
    recorder::Recorder,
};

pub enum Request {
    Write(Edge, bool),
    /// No edge comes twice.
    Batch(Vec<(Edge, bool)>),
    Read(Edge),
    Feed {
        user: u8,
        items: Vec<u16>,
    },
    /// The list of an item's users, which reads every edge of it at one instant.
    Users(u16),
}

#[derive(Deserialize)]
pub struct Feed<'a> {
    #[serde(borrow)]
    pub items: Vec<FeedItem<'a>>,
}

#[derive(Deserialize)]
pub struct FeedItem<'a> {
    pub id: &'a str,
    pub counts: HashMap<&'a str, i32>,
    pub active: HashMap<&'a str, bool>,
}

#[derive(Clone)]
pub struct Caller {
    pub instance: u8,
    pub api: Api,
    pub recorder: Arc<Recorder>,
}

pub enum Exchange<T> {
    /// Nothing was sent, so nothing can land.
    Unsent,
    Unsure,
    Answered(T),
}

impl<T> Exchange<T> {
    pub fn answer(self) -> Option<T> {
        match self {
            Self::Answered(answer) => Some(answer),
            Self::Unsent | Self::Unsure => None,
        }
    }
}

impl Caller {
    /// Gives `take_in` the status and body of any reply but a 503. What it refuses is a surprise.
    pub async fn exchange<T>(
        &self,
        http: RequestBuilder,
        take_in: impl FnOnce(u16, &[u8]) -> Result<T>,
    ) -> Exchange<T> {
        let exchange = async {
            let reply = http.send().await?;
            Ok::<_, reqwest::Error>((reply.status().as_u16(), reply.bytes().await?))
        };
        match exchange.await {
            Err(error) if error.is_connect() => Exchange::Unsent,
            Err(_) | Ok((503, _)) => Exchange::Unsure,
            Ok((status, body)) => match take_in(status, &body) {
                Ok(answer) => Exchange::Answered(answer),
                Err(error) => {
                    let body = String::from_utf8_lossy(&body);
                    self.recorder
                        .surprise(format!("like-api-{}: {error}: {body}", self.instance));
                    Exchange::Unsure
                }
            },
        }
    }

    /// Turns on a toggle that the history does not follow, and returns whether it was acknowledged.
    pub async fn put(&self, path: &str) -> bool {
        let take_in = |status, _: &[u8]| {
            ensure!(status == 200, "status {status} for {path}");
            Ok(())
        };
        let request = self.api.request(Method::PUT, path);
        self.exchange(request, take_in).await.answer().is_some()
    }

    /// Returns whether every part of the request was answered.
    pub async fn send(&self, request: &Request) -> bool {
        let mut outcomes = request.unanswered();
        let (http, start) = (request.http(&self.api), self.recorder.now());
        let take_in = |status, body: &[u8]| request.take_in(status, body, &mut outcomes);
        if let Exchange::Unsent = self.exchange(http, take_in).await {
            return false;
        }
        let answered = outcomes
            .iter()
            .all(|(_, outcome)| outcome.shown().is_some());
        if let Request::Users(_) = request {
            self.recorder.note_list(self.instance, answered);
        } else {
            for (edge, outcome) in &mut outcomes {
                if let Outcome::Wrote { count, .. } | Outcome::Read { count, .. } = outcome {
                    *count -= self.recorder.other_likes(edge.item);
                }
            }
        }
        self.recorder.record(Some(self.instance), start, outcomes);
        answered
    }
}

impl Request {
    fn http(&self, api: &Api) -> RequestBuilder {
        let toggle = |method, Edge { item, user }| {
            api.request(method, &format!("/v1/items/post/{item}/like/{user}"))
        };
        match self {
            Self::Write(edge, true) => toggle(Method::PUT, *edge),
            Self::Write(edge, false) => toggle(Method::DELETE, *edge),
            Self::Read(edge) => toggle(Method::GET, *edge),
            // The clients' likes are newer than a large post's others, so they are on this page.
            Self::Users(item) => api.request(
                Method::GET,
                &format!("/v1/items/post/{item}/like?limit={USERS}"),
            ),
            Self::Batch(writes) => {
                let write = |(Edge { item, user }, on): &(Edge, bool)| json!({"kind": "post", "item": item, "action": "like", "user": user, "active": on});
                let writes: Vec<_> = writes.iter().map(write).collect();
                api.request(Method::POST, "/v1/batch")
                    .json(&HashMap::from([("writes", writes)]))
            }
            Self::Feed { user, items } => {
                let ids: Vec<_> = items.iter().map(u16::to_string).collect();
                api.request(
                    Method::GET,
                    &format!("/v1/items/post?ids={}&user={user}", ids.join(",")),
                )
            }
        }
    }

    fn unanswered(&self) -> Vec<(Edge, Outcome)> {
        match self {
            &Self::Write(edge, on) => vec![(edge, Outcome::Unsure { on })],
            Self::Batch(writes) => writes
                .iter()
                .map(|&(edge, on)| (edge, Outcome::Unsure { on }))
                .collect(),
            &Self::Read(edge) => vec![(edge, Outcome::Unread)],
            &Self::Users(item) => (0..USERS)
                .map(|user| (Edge { item, user }, Outcome::Unread))
                .collect(),
            &Self::Feed { user, ref items } => items
                .iter()
                .map(|&item| (Edge { item, user }, Outcome::Unread))
                .collect(),
        }
    }

    fn take_in(&self, status: u16, body: &[u8], outcomes: &mut [(Edge, Outcome)]) -> Result<()> {
        ensure!(status == 200, "status {status}");
        match self {
            Self::Write(..) => acknowledge(&mut outcomes[0].1, serde_json::from_slice(body)?)?,
            Self::Batch(_) => {
                let BatchReply { results } = serde_json::from_slice(body)?;
                ensure!(
                    results.len() == outcomes.len(),
                    "not a result for each write"
                );
                for (result, (_, outcome)) in results.into_iter().zip(outcomes) {
                    match result {
                        BatchResult::Written(written) => acknowledge(outcome, written)?,
                        BatchResult::Tallied(_) => bail!("a tally's reply to a toggle"),
                        BatchResult::Failed { error } if error.status == 503 => {}
                        BatchResult::Failed { error } => {
                            bail!("status {} for a write", error.status)
                        }
                    }
                }
            }
            Self::Read(_) => {
                let ToggleState { active, count } = serde_json::from_slice(body)?;
                outcomes[0].1 = Outcome::Read {
                    on: active,
                    count: count.try_into()?,
                };
            }
            Self::Users(_) => {
                let page: ListPage<UserEntry> = serde_json::from_slice(body)?;
                let client = |entry: &UserEntry| entry.user.as_str().parse().ok();
                let users: Vec<u8> = page.entries.iter().filter_map(client).collect();
                let count = users.len().try_into()?;
                for (edge, outcome) in outcomes {
                    let on = users.contains(&edge.user);
                    *outcome = Outcome::Read { on, count };
                }
            }
            Self::Feed { .. } => {
                let Feed { items } = serde_json::from_slice(body)?;
                ensure!(items.len() == outcomes.len(), "not an entry for each item");
                for (item, (edge, outcome)) in items.iter().zip(outcomes) {
                    ensure!(item.id.parse() == Ok(edge.item), "not in the order asked");
                    let like = item.active.get("like").zip(item.counts.get("like"));
                    let (&on, &count) = like.context("an entry lacks the action")?;
                    *outcome = Outcome::Read { on, count };
                }
            }
        }
        Ok(())
    }
}

fn acknowledge(outcome: &mut Outcome, written: Written) -> Result<()> {
    let Written {
        active: on,
        changed,
        count,
    } = written;
    ensure!(
        *outcome == Outcome::Unsure { on },
        "a write's reply has the opposite state"
    );
    *outcome = Outcome::Wrote {
        on,
        changed,
        count: count.try_into()?,
    };
    Ok(())
}
