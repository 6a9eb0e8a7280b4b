//! A caller's ordinary steps, each one call of like-client. An action is named as `post.like`.

use std::fmt::Display;

use like_client::wire::{BatchReply, BatchResult, Page, Tallied, Written};
use like_client::{Edge, Error, Feed, Listing, Write};
use serde_json::{Value, json};

use super::{Api, Reply};
use crate::wait::eventually_eq;

/// The service's limit.
const BATCH: usize = 1000;

fn parts(action: &str) -> (&str, &str) {
    action.split_once('.').expect("KIND.ACTION")
}

/// A write that turns a toggle on or off.
pub fn toggle(action: &str, item: impl Display, user: impl Display, active: bool) -> Write {
    let (kind, action) = parts(action);
    Write::toggle(Edge::new(kind, item, action, user), active)
}

/// A write's outcome as a batch's reply spells it.
fn spelled((write, outcome): (&Write, Result<Written, Error>)) -> BatchResult {
    match (write, outcome) {
        (Write::Tally(_), Ok(Written { changed, count, .. })) => {
            BatchResult::Tallied(Tallied { changed, count })
        }
        (_, Ok(written)) => BatchResult::Written(written),
        (_, Err(error)) => BatchResult::Failed {
            error: error.problem().unwrap().clone(),
        },
    }
}

impl Api {
    /// Sends one write by its own route.
    pub async fn write(&self, write: Write) -> Reply {
        let client = self.client();
        match write {
            Write::Toggle { edge, active, at } => Reply::of(match at {
                Some(at) => client.toggle_at(&edge, active, at).await,
                None => client.toggle(&edge, active).await,
            }),
            Write::Tally(tally) => Reply::of(client.tally(&tally).await),
        }
    }

    pub async fn like(&self, kind: &str, item: impl Display, user: impl Display) -> Reply {
        let edge = Edge::new(kind, item, "like", user);
        self.write(Write::toggle(edge, true)).await
    }

    pub async fn unlike(&self, kind: &str, item: impl Display, user: impl Display) -> Reply {
        let edge = Edge::new(kind, item, "like", user);
        self.write(Write::toggle(edge, false)).await
    }

    pub async fn batch(&self, writes: &[Write]) -> Reply {
        let outcomes = self.client().batch(writes).await;
        Reply::of(outcomes.map(|outcomes| BatchReply {
            results: writes.iter().zip(outcomes).map(spelled).collect(),
        }))
    }

    /// Sends any number of writes in batches, and expects each to succeed.
    pub async fn write_all(&self, writes: impl IntoIterator<Item = Write>) {
        for batch in Vec::from_iter(writes).chunks(BATCH) {
            for outcome in self.client().batch(batch).await.unwrap() {
                outcome.unwrap();
            }
        }
    }

    /// Whether the user likes the item, and its count.
    pub async fn state(&self, kind: &str, item: impl Display, user: impl Display) -> Reply {
        let edge = Edge::new(kind, item, "like", user);
        Reply::of(self.client().state(&edge).await)
    }

    /// A feed page as `user` sees it.
    pub async fn feed(&self, kind: &str, items: &[impl Display], user: impl Display) -> Reply {
        let feed = Feed::new(kind, items).user(user);
        let items = self.client().feed(&feed).await;
        Reply::of(items.map(|items| Page { items }))
    }

    pub async fn users_of(&self, action: &str, item: impl Display, listing: &Listing) -> Reply {
        let (kind, action) = parts(action);
        Reply::of(self.client().users_of(kind, item, action, listing).await)
    }

    pub async fn items_of(&self, action: &str, user: impl Display, listing: &Listing) -> Reply {
        let (kind, action) = parts(action);
        Reply::of(self.client().items_of(user, kind, action, listing).await)
    }

    pub async fn totals(&self, user: impl Display) -> Reply {
        Reply::of(self.client().totals(user, &Listing::new()).await)
    }

    pub async fn ranking(&self, action: &str, listing: &Listing) -> Reply {
        let (kind, action) = parts(action);
        Reply::of(self.client().ranking(kind, action, listing).await)
    }

    pub async fn job(&self, id: &str) -> Reply {
        Reply::of(self.client().job(id).await)
    }

    pub async fn status(&self) -> Value {
        json!(self.client().status().await.unwrap())
    }

    /// One sink's part of the status, such as `post.like.column`. Null if it is not listed.
    pub async fn sink(&self, name: &str) -> Value {
        let sinks = self.client().status().await.unwrap().sinks;
        json!(sinks.iter().find(|sink| sink.name == name))
    }

    /// Waits until the ledger and every sink have every write.
    pub async fn settle(&self) {
        eventually_eq(Ok(()), || async {
            match self.client().status().await {
                Ok(status) if status.settled => Ok(()),
                Ok(status) => Err(format!("not settled: {}", json!(status))),
                Err(error) => Err(error.to_string()),
            }
        })
        .await;
    }
}
