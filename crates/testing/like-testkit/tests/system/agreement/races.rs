//! Random concurrent toggles through two instances and four partitions, held against a model.
//!
//! The model is a set of users per item. Every client has a user of its own, whose replies it can
//! predict exactly, and also fights the others over a few shared users. The order of those races
//! is taken from the events' versions, and must explain every reply.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use futures_util::future::join_all;
use like_testkit::{Api, Installation, Subscriber, eventually_eq};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use serde_json::Value;
use sqlx::AssertSqlSafe;

use crate::toggles::{state, write};

const SEEDS: RangeInclusive<u64> = 1..=4;
const CLIENTS: u64 = 12;
const STEPS: usize = 40;
const ITEMS_PER_SEED: u64 = 16;
const SHARED_USERS: RangeInclusive<u64> = 101..=103;

/// What a reply or an event says of one edge.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Sighting {
    item: u64,
    user: u64,
    active: bool,
    count: u64,
}

impl Sighting {
    fn new(item: u64, user: u64, json: &Value) -> Self {
        let (active, count) = (
            json["active"].as_bool().unwrap(),
            json["count"].as_u64().unwrap(),
        );
        Self {
            item,
            user,
            active,
            count,
        }
    }
}

/// Each sighting in a reply, and whether the reply claimed a change.
type Replies = Vec<(Sighting, bool)>;

/// Every set of users that each item has had, oldest first.
type Model = BTreeMap<u64, Vec<BTreeSet<u64>>>;

async fn client(apis: &[Api], seed: u64, me: u64) -> Replies {
    let mut rng = StdRng::seed_from_u64(seed * 1000 + me);
    let (mut replies, mut mine) = (Replies::new(), BTreeSet::new());
    for _ in 0..STEPS {
        let api = &apis[rng.random_range(0..apis.len())];
        let size = if rng.random_bool(0.2) {
            rng.random_range(2..8)
        } else {
            1
        };
        let is_read = size == 1 && rng.random_bool(0.3);
        let mut toggle = || {
            let item = seed * ITEMS_PER_SEED + rng.random_range(0..ITEMS_PER_SEED);
            let user = if rng.random() {
                me
            } else {
                rng.random_range(SHARED_USERS)
            };
            (item, user, rng.random_bool(0.6))
        };
        let toggles: Vec<_> = (0..size).map(|_| toggle()).collect();
        let results = match toggles[..] {
            [(item, user, _)] if is_read => vec![api.state("post", item, user).await.ok()],
            [(item, user, true)] => vec![api.like("post", item, user).await.ok()],
            [(item, user, false)] => vec![api.unlike("post", item, user).await.ok()],
            _ => {
                let writes = toggles
                    .iter()
                    .map(|&(item, user, on)| write("post", item, user, on));
                let reply = api.batch(&writes.collect::<Vec<_>>()).await.ok();
                reply["results"].as_array().unwrap().clone()
            }
        };
        assert_eq!(results.len(), toggles.len());
        for (&(item, user, active), result) in toggles.iter().zip(&results) {
            let (seen, changed) = (Sighting::new(item, user, result), result["changed"] == true);
            assert!(is_read || seen.active == active, "seed {seed}: {seen:?}");
            if user == me {
                let changes = if seen.active {
                    mine.insert(item)
                } else {
                    mine.remove(&item)
                };
                assert_eq!(
                    changed, changes,
                    "seed {seed}: {seen:?} contradicts its only writer"
                );
            }
            replies.push((seen, changed));
        }
    }
    replies
}

fn changes(subscriber: &Subscriber) -> Vec<Sighting> {
    let id = |id: &Value| id.as_str().unwrap().parse().unwrap();
    let changes = subscriber.changes("post.like");
    changes
        .iter()
        .map(|change| Sighting::new(id(&change["item"]), id(&change["user"]), change))
        .collect()
}

fn replay(changes: &[Sighting], items: impl Iterator<Item = u64>) -> Model {
    let mut model: Model = items.map(|item| (item, vec![BTreeSet::new()])).collect();
    for change in changes {
        let history = model.get_mut(&change.item).unwrap();
        let mut users = history.last().unwrap().clone();
        let changed = if change.active {
            users.insert(change.user)
        } else {
            users.remove(&change.user)
        };
        assert!(changed, "{change:?} changes nothing");
        assert_eq!(users.len() as u64, change.count, "{change:?}");
        history.push(users);
    }
    model
}

#[tokio::test]
async fn replies_ledger_column_and_events_agree_with_a_model() {
    let likes = Installation::shared()
        .partitions(4)
        .apis(2)
        .consumers(2)
        .start()
        .await;
    let (apis, subscriber) = ([likes.api(0), likes.api(1)], likes.subscribe("#").await);

    let mut replies = Replies::new();
    for seed in SEEDS {
        replies.extend(
            join_all((1..=CLIENTS).map(|me| client(&apis, seed, me)))
                .await
                .concat(),
        );
    }
    apis[0].settle().await;

    let mut claimed: Vec<_> = replies
        .iter()
        .filter(|reply| reply.1)
        .map(|reply| reply.0)
        .collect();
    eventually_eq(claimed.len(), || async { changes(&subscriber).len() }).await;
    let mut published = changes(&subscriber);
    let model = replay(&published, replies.iter().map(|reply| reply.0.item));
    claimed.sort();
    published.sort();
    assert_eq!(claimed, published);
    for (seen, _) in &replies {
        let explains = |users: &BTreeSet<u64>| {
            users.contains(&seen.user) == seen.active && users.len() as u64 == seen.count
        };
        assert!(
            model[&seen.item].iter().any(explains),
            "{seen:?} was never true"
        );
    }

    let (mut edges, mut counts) = (BTreeSet::new(), BTreeMap::new());
    for (&item, history) in &model {
        let users = history.last().unwrap();
        let count = users.len() as u64;
        for (api, user) in apis.iter().cycle().zip(SHARED_USERS) {
            assert_eq!(
                api.state("post", item, user).await.ok(),
                state(users.contains(&user), count)
            );
        }
        assert_eq!(
            likes.post_count(item.cast_signed()).await,
            Some(count.cast_signed())
        );
        edges.extend(
            users
                .iter()
                .map(|user| (item.to_string(), user.to_string())),
        );
        counts.insert(item.to_string(), count);
    }
    let ledger = async |query: &str| -> BTreeSet<(String, String)> {
        let query = AssertSqlSafe(query.replace("$LEDGER", &likes.namespace));
        sqlx::query_as(query)
            .fetch_all(&likes.database)
            .await
            .unwrap()
            .into_iter()
            .collect()
    };
    assert_eq!(
        ledger("SELECT item, user_id FROM $LEDGER.edges").await,
        edges
    );
    assert_eq!(
        ledger("SELECT item, count::text FROM $LEDGER.counts").await,
        counts
            .iter()
            .map(|(item, count)| (item.clone(), count.to_string()))
            .collect(),
    );
    eventually_eq(counts, || async { subscriber.counts("post.like") }).await;
}
