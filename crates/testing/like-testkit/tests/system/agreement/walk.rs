//! A seeded walk through every interaction and job, one step at a time through two instances, with
//! evictions and wipes of Redis on the way. The model predicts every reply.

use chrono::{DateTime, TimeDelta, Utc};
use futures_util::future::join_all;
use like_client::Write;
use like_testkit::{Api, Redis, Reply, eventually, eventually_eq};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::json;

use super::{
    model::{Edge, IDS, KINDS, Model, Outcome, RANKED, TALLIES, TOGGLES, actions, kind},
    views::{self, Views},
};
use crate::{interactions::tally, jobs, outages::on_redis};

const SEEDS: [u64; 2] = [1, 2];
const LEGS: usize = 4;
const STEPS_A_LEG: usize = 150;
/// Few, so that times tie. None is near the edge of the window of 24 hours.
const HOURS: [i64; 6] = [-100, -50, -30, -20, -10, -5];

struct Walk {
    random: StdRng,
    model: Model,
    began: DateTime<Utc>,
    place: String,
}

impl Walk {
    fn pick<T: Copy>(&mut self, from: &[T]) -> T {
        *from.choose(&mut self.random).unwrap()
    }

    fn views<'a>(&'a self, api: &'a Api) -> Views<'a> {
        Views {
            api,
            model: &self.model,
            began: self.began,
            place: &self.place,
        }
    }

    fn compare(&self, reply: Reply, expected: Outcome, request: &str) {
        let found = if reply.status == 200 {
            Ok(reply.body)
        } else {
            Err(reply.status)
        };
        assert_eq!(found, expected, "{}: {request}: {}", self.place, reply.text);
    }

    async fn step(&mut self, api: &Api) {
        let (id, toggle, ranked) = (self.pick(&IDS), self.pick(&TOGGLES), self.pick(&RANKED));
        match self.random.random_range(0..100) {
            0..55 => self.toggle(api).await,
            55..77 => self.add(api).await,
            77..80 => self.job(api).await,
            80..90 => self.views(api).feed(kind(toggle), id).await,
            90..94 => self.views(api).lists(toggle, id).await,
            94..97 => self.views(api).totals(id).await,
            _ => self.views(api).rankings(ranked).await,
        }
    }

    async fn toggle(&mut self, api: &Api) {
        let (action, item, user) = (self.pick(&TOGGLES), self.pick(&IDS), self.pick(&IDS));
        // One write without a time outranks all that have one, so half of the users mostly give it.
        let is_timed = self
            .random
            .random_bool(if user % 2 == 0 { 0.9 } else { 0.2 });
        let (at, on) = (
            is_timed.then(|| self.pick(&HOURS)),
            self.random.random_bool(0.75),
        );
        let write = Write::Toggle {
            edge: like_client::Edge::new(kind(action), item, action, user),
            active: on,
            at: at.map(|hours| self.began + TimeDelta::hours(hours)),
        };
        let expected = self.model.toggle(Edge { action, item, user }, on, at);
        let request = format!("{write:?}");
        self.compare(api.write(write).await, expected, &request);
        if self.model.keep_to_cap(user) {
            let totals = || async { api.totals(user).await.ok() };
            eventually_eq(views::totals(&self.model, user), totals).await;
        }
    }

    async fn add(&mut self, api: &Api) {
        let (action, item) = (self.pick(&TALLIES), self.pick(&IDS));
        let is_named = self
            .random
            .random_bool(if action == "view" { 0.95 } else { 0.4 });
        let (user, key) = (
            is_named.then(|| self.pick(&IDS)),
            self.pick(&[None, Some(1), Some(2)]),
        );
        let expected = self.model.add(action, item, user, key);
        let header = key.map(|key| key.to_string());
        let reply = tally(
            api,
            item.into(),
            action,
            user.map(i64::from),
            header.as_deref(),
        )
        .await;
        self.compare(
            reply,
            expected,
            &format!("{action} of {item} by {user:?} with {key:?}"),
        );
    }

    async fn job(&mut self, api: &Api) {
        let id = self.pick(&IDS);
        let suspended = self.model.suspended.first().copied();
        let request = match (self.random.random_range(0..6), suspended) {
            (0, _) => {
                self.model.erase_post(id);
                json!({ "type": "erase_items", "kind": "post", "items": [id] })
            }
            (1, _) => {
                let user = suspended.filter(|_| self.random.random()).unwrap_or(id);
                self.model.erase_user(user);
                json!({ "type": "erase_users", "users": [user] })
            }
            (3.., Some(user)) => {
                self.model.restore(user);
                json!({ "type": "restore_users", "users": [user] })
            }
            _ => {
                self.model.suspend(id);
                json!({ "type": "suspend_users", "users": [id] })
            }
        };
        jobs::run(api, request).await;
    }
}

async fn is_evicted(redis: &Redis) -> Option<()> {
    let records: Vec<String> = redis.command(&["KEYS", "*:items"]).await.unwrap();
    records.is_empty().then_some(())
}

async fn walk(seed: u64) -> Model {
    let redis = Redis::start().await.unwrap();
    let columns = actions().map(|action| format!(", {action}_count bigint NOT NULL DEFAULT 0"));
    let tables = format!(
        "CREATE TABLE posts (id bigint PRIMARY KEY{}); INSERT INTO posts SELECT generate_series(1, 9)",
        String::from_iter(columns)
    );
    let setup = on_redis(redis.url())
        .setting(r#"failover_margin = "1s""#)
        .kinds(KINDS)
        .tables(&tables);
    let likes = setup
        .setting("idle_after = '1s'")
        .partitions(3)
        .apis(2)
        .start()
        .await;
    let (apis, subscriber) = ([likes.api(0), likes.api(1)], likes.subscribe("#").await);
    let mut walk = Walk {
        random: StdRng::seed_from_u64(seed),
        model: Model::default(),
        began: Utc::now(),
        place: String::new(),
    };
    for leg in 0..LEGS {
        for step in 0..STEPS_A_LEG {
            walk.place = format!("seed {seed}, leg {leg}, step {step}");
            let api = walk.pick(&[&apis[0], &apis[1]]);
            walk.step(api).await;
            if step != STEPS_A_LEG / 2 {
                continue;
            }
            if leg % 2 == 0 {
                assert!(is_evicted(&redis).await.is_none());
                eventually("every item to be evicted", || is_evicted(&redis)).await;
                continue;
            }
            redis.command::<()>(&["FLUSHALL"]).await.unwrap();
            for api in &apis {
                // A fresh total needs every partition, and loads no item.
                eventually("a new epoch", || async {
                    (api.totals(1).await.status == 200).then_some(())
                })
                .await;
            }
        }
        walk.views(&apis[leg % 2])
            .everything(&likes, &subscriber)
            .await;
    }
    walk.model
}

#[tokio::test]
async fn every_interaction_and_job_agrees_with_a_model_through_evictions_and_wipes() {
    let models = join_all(SEEDS.map(walk)).await;
    let origins = ["user", "group", "cap", "suspend", "restore", "erase"];
    for rule in origins
        .into_iter()
        .chain(["superseded", "barred", "known key", "known viewer"])
    {
        assert!(
            models.iter().any(|model| model.met.contains(rule)),
            "no step met {rule:?}"
        );
    }
}
