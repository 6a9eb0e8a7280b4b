//! Each way to read the service, compared with the model.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use like_client::Listing;
use like_testkit::{Api, Installation, Reply, Subscriber, eventually_eq};
use serde_json::{Value, json};

use super::model::{Action, Edge, Event, IDS, Model, RANKED, TOGGLES, Time, actions, kind, name};
use crate::lists::List;

pub struct Views<'a> {
    pub api: &'a Api,
    pub model: &'a Model,
    pub began: DateTime<Utc>,
    /// The seed and the step, for a failure's message.
    pub place: &'a str,
}

fn spelled(began: DateTime<Utc>, hours: i64) -> String {
    (began + TimeDelta::hours(hours)).to_rfc3339_opts(SecondsFormat::Millis, true)
}

impl Views<'_> {
    #[track_caller]
    fn expect(&self, reply: Reply, expected: Value, what: &str) {
        assert_eq!(reply.ok(), expected, "{}: {what}", self.place);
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
        let page = self.api.feed(of_kind, &IDS, user).await;
        self.expect(page, json!({ "items": IDS.map(entry) }), of_kind);
    }

    /// The users of the item with this id, and the items of the user with it.
    pub async fn lists(&self, action: Action, id: u8) {
        let name = name(action);
        let users = self.model.list(action, |edge| edge.item == id).into_iter();
        let users = users.map(|(at, edge)| (at, edge.user)).collect();
        self.list(List::UsersOf(&name, id.into()), "user", users)
            .await;
        let items = self.model.list(action, |edge| edge.user == id).into_iter();
        let items = items.map(|(at, edge)| (at, edge.item)).collect();
        self.list(List::ItemsOf(&name, id.into()), "item", items)
            .await;
    }

    async fn list(&self, list: List<'_>, field: &str, expected: Vec<(Time, u8)>) {
        let pairs = Listing::new().limit(2);
        let entries = list.pages(self.api, &pairs, async |_| ()).await.concat();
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
            "{}: {list:?}",
            self.place
        );
    }

    pub async fn totals(&self, user: u8) {
        let reply = self.api.totals(user).await;
        self.expect(reply, totals(self.model, user), "totals");
    }

    pub async fn rankings(&self, action: Action) {
        let day = Listing::new().window(Duration::from_hours(24));
        for (listing, since) in [(Listing::new(), i64::MIN), (day, -24)] {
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
            let reply = self.api.ranking(&name(action), &listing).await;
            let what = format!("{action}, {listing:?}");
            self.expect(reply, json!({ "entries": entries }), &what);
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
            let name = name(action);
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
