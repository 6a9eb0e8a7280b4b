//! Each way to read the service, compared with the model.

use std::{cmp::Reverse, collections::BTreeMap};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use like_testkit::{Api, Installation, Subscriber, eventually_eq};
use serde_json::{Value, json};

use super::model::{Action, Edge, Event, IDS, Model, RANKED, TOGGLES, Time, actions, kind};

pub struct Views<'a> {
    pub api: &'a Api,
    pub model: &'a Model,
    pub began: DateTime<Utc>,
    /// The seed and the step, for a failure's message.
    pub place: &'a str,
}

pub fn spelled(began: DateTime<Utc>, hours: i64) -> String {
    (began + TimeDelta::hours(hours)).to_rfc3339_opts(SecondsFormat::Millis, true)
}

impl Views<'_> {
    async fn expect(&self, path: &str, expected: Value) {
        assert_eq!(
            self.api.get(path).await.ok(),
            expected,
            "{}: {path}",
            self.place
        );
    }

    pub async fn feed(&self, of_kind: &str, user: u8) {
        let own = || actions().filter(|action| kind(action) == of_kind);
        let entry = |item: u8| {
            let count = |action| (action, self.model.count(action, item));
            let state = |action| {
                (
                    action,
                    self.model.edges.contains_key(&Edge { action, item, user }),
                )
            };
            json!({
                "id": item.to_string(),
                "counts": BTreeMap::from_iter(own().map(count)),
                "active": BTreeMap::from_iter(own().filter(|one| TOGGLES.contains(one)).map(state)),
            })
        };
        let ids = IDS.map(|id| id.to_string()).join(",");
        let path = format!("/v1/items/{of_kind}?ids={ids}&user={user}");
        self.expect(&path, json!({ "items": IDS.map(entry) })).await;
    }

    /// The users of the item with this id, and the items of the user with it.
    pub async fn lists(&self, action: Action, id: u8) {
        let of_item = format!("/v1/items/{}/{id}/{action}", kind(action));
        let of_user = format!("/v1/users/{id}/{}/{action}", kind(action));
        let users = self.model.list(action, |edge| edge.item == id).into_iter();
        self.list(
            &of_item,
            "user",
            users.map(|(at, edge)| (at, edge.user)).collect(),
        )
        .await;
        let items = self.model.list(action, |edge| edge.user == id).into_iter();
        self.list(
            &of_user,
            "item",
            items.map(|(at, edge)| (at, edge.item)).collect(),
        )
        .await;
    }

    async fn list(&self, path: &str, field: &str, expected: Vec<(Time, u8)>) {
        let (mut entries, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(from) = cursor {
            let page = self.api.get(&format!("{path}?limit=2{from}")).await.ok();
            entries.extend_from_slice(page["entries"].as_array().unwrap());
            cursor = page["next"].as_str().map(|next| format!("&cursor={next}"));
        }
        // The model knows only the order of the times of arrival.
        let began = spelled(self.began, 0);
        let found = entries.iter().map(|entry| {
            let given = entry["at"].as_str().filter(|at| **at < *began);
            json!([entry[field], given])
        });
        let expected = expected.into_iter().map(|(at, id)| match at {
            Time::Given(hours) => json!([id.to_string(), spelled(self.began, hours)]),
            Time::Arrival(_) => json!([id.to_string(), null]),
        });
        assert_eq!(
            Vec::from_iter(found),
            Vec::from_iter(expected),
            "{}: {path}",
            self.place
        );
    }

    pub async fn totals(&self, user: u8) {
        self.expect(&format!("/v1/users/{user}"), totals(self.model, user))
            .await;
    }

    pub async fn rankings(&self, action: Action) {
        for (query, since) in [("", i64::MIN), ("?window=24h", -24)] {
            let count = |item| {
                (
                    item,
                    self.model.count_since(action, item, Time::Given(since)),
                )
            };
            let mut counts = IDS.map(count);
            counts.sort_by_key(|(_, count)| Reverse(*count));
            let entry =
                |(item, count): &(u8, u64)| json!({ "item": item.to_string(), "count": count });
            let entries = Vec::from_iter(counts.iter().filter(|(_, count)| *count > 0).map(entry));
            let path = format!("/v1/rankings/{}/{action}{query}", kind(action));
            self.expect(&path, json!({ "entries": entries })).await;
        }
    }

    pub async fn everything(&self, likes: &Installation, subscriber: &Subscriber) {
        for id in IDS {
            self.feed("post", id).await;
            self.feed("user", id).await;
            self.totals(id).await;
            for action in TOGGLES {
                self.lists(action, id).await;
            }
        }
        for action in RANKED {
            self.rankings(action).await;
        }
        self.api.settle().await;
        for action in actions() {
            let counts = IDS.map(|item| self.model.count(action, item));
            if kind(action) == "post" {
                for (item, count) in IDS.into_iter().zip(counts) {
                    let column = format!("SELECT {action}_count FROM posts WHERE id = {item}");
                    assert_eq!(
                        likes.number(&column).await,
                        Some(count as i64),
                        "{}: {column}",
                        self.place
                    );
                }
            }
            let name = format!("{}.{action}", kind(action));
            eventually_eq((self.place, action, counts), || async {
                let sent = subscriber.counts(&name);
                let count = |item: u8| sent.get(&item.to_string()).copied().unwrap_or(0);
                (self.place, action, IDS.map(count))
            })
            .await;
            let events = self.model.events.get(action).cloned().unwrap_or_default();
            eventually_eq((self.place, action, in_order(events)), || async {
                (
                    self.place,
                    action,
                    in_order(subscriber.changes(&name).iter().map(event).collect()),
                )
            })
            .await;
        }
    }
}

pub fn totals(model: &Model, user: u8) -> Value {
    let mut counts = json!({});
    for action in TOGGLES {
        counts[kind(action)][action] = model.list(action, |edge| edge.user == user).len().into();
    }
    json!({ "counts": counts })
}

fn event(change: &Value) -> (Event, u64) {
    let id = |id: &Value| id.as_str().map(|id| id.parse().unwrap());
    let event = Event {
        item: id(&change["item"]).unwrap(),
        user: id(&change["user"]),
        active: change["active"].as_bool().unwrap(),
        origin: change["origin"].as_str().unwrap().into(),
    };
    (event, change["count"].as_u64().unwrap())
}

/// The events of each edge in order, and the counts of each item in order. A job may take the edges
/// of one item in any order, so no more is certain.
fn in_order(mut events: Vec<(Event, u64)>) -> (Vec<Event>, Vec<u64>) {
    events.sort_by_key(|(event, _)| event.item);
    let (mut events, counts): (Vec<_>, _) = events.into_iter().unzip();
    events.sort_by_key(|event| (event.item, event.user));
    (events, counts)
}
