//! The drain after SIGTERM, and a rolling restart behind a load balancer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use like_testkit::{Api, Installation, Proxy, Reply, Stores, eventually, eventually_eq};
use rand::seq::IndexedRandom;
use reqwest::Method;
use serde_json::json;
use tokio::sync::watch;

use crate::jobs;
use crate::status::shows;
use crate::toggles::{state, write, written};

/// A drain that lasts until the test interrupts it, so that nothing here depends on speed.
const ENDLESS: &str = "1h";

/// As a raw request, to see whether the reply closes its connection.
async fn like(api: &Api, post: i64, user: u64) -> Reply {
    let path = format!("/v1/items/post/{post}/like/{user}");
    api.send(Method::PUT, &path).await
}

async fn one_instance_that_drains() -> Installation {
    let mut likes = Installation::shared().prepare().await;
    likes.apis[0].env("LIKES_DRAIN", ENDLESS);
    likes.start().await;
    likes
}

#[tokio::test]
async fn a_draining_api_is_unready_but_serves_and_closes_each_connection() {
    let mut likes = one_instance_that_drains().await;
    let api = likes.api(0);
    assert_eq!(like(&api, 1, 7).await.header("connection"), None);

    likes.apis[0].terminate();
    eventually_eq(503, || async { api.get("/readyz").await.status }).await;
    assert!(api.is_ok("/healthz").await);
    // With no other instance to take the lease, it goes on relaying.
    let reply = like(&api, 1, 8).await;
    assert_eq!(reply.header("connection"), Some("close"));
    assert_eq!(reply.ok(), written(true, true, 2));
    assert!(likes.apis[0].interrupt().await.success());
}

#[tokio::test]
async fn a_drain_ends_by_itself_and_ctrl_c_skips_it() {
    let mut likes = one_instance_that_drains().await;
    let api = &mut likes.apis[0];
    assert!(api.interrupt().await.success());
    api.env("LIKES_DRAIN", "100ms").start().await;
    assert!(api.stop().await.success());
}

#[tokio::test]
async fn a_draining_api_hands_over_its_relays_and_its_jobs() {
    let mut likes = one_instance_that_drains().await;
    let leaving = likes.api(0);
    leaving.like("post", 1, 7).await.ok();
    // Without a consumer the job cannot end.
    assert!(likes.consumers[0].stop().await.success());
    let job = jobs::start(&leaving, json!({ "type": "erase_users", "users": [7] })).await;
    let holders = format!(
        "SELECT count(*) FROM {}.jobs_lease WHERE holder <> ''",
        likes.namespace
    );
    eventually_eq(Some(1), || likes.number(&holders)).await;

    likes.apis[0].terminate();
    eventually_eq(Some(0), || likes.number(&holders)).await;
    likes.consumers[0].spawn();
    likes.add_api(&Stores::shared()).spawn().ready().await;
    shows(&likes.api(1), json!({ "/partitions/0/relayed_here": true })).await;
    shows(&leaving, json!({ "/partitions/0/relayed_here": false })).await;
    jobs::done(&leaving, &job).await;
    assert_eq!(leaving.state("post", 1, 7).await.ok(), state(false, 0));
}

#[tokio::test]
async fn a_stop_waits_for_a_request_whose_partitions_run_on_idle_workers() {
    let setup = Installation::shared().partitions(4).setting("workers = 4");
    let mut likes = setup.apis(0).prepare().await;
    let mut broker = Proxy::to(&likes.stores.amqp_url).await.unwrap();
    likes.add_api(&Stores {
        amqp_url: broker.url(),
        ..Stores::shared()
    });
    likes.start().await;
    let api = likes.api(0);
    let writes: Vec<_> = (1..=32).map(|post| write("post", post, 7, true)).collect();

    broker.silence();
    let stop = async {
        eventually_eq(state(true, 1), || async {
            api.state("post", 32, 7).await.ok()
        })
        .await;
        likes.apis[0].terminate();
        eventually_eq(false, || api.is_ok("/readyz")).await;
        broker.restore().await.unwrap();
        likes.apis[0].exit().await
    };
    let (reply, exit) = tokio::join!(api.batch(&writes), stop);
    assert!(exit.success(), "{exit}");
    let expected = vec![written(true, true, 1); writes.len()];
    assert_eq!(reply.ok()["results"], json!(expected));
}

/// Like a Kubernetes Service, it places new connections and never moves an open one.
#[derive(Default)]
struct Balancer {
    rotation: watch::Sender<Vec<String>>,
    /// For each caller, the instance that it is connected to and how many likes it has made.
    callers: watch::Sender<BTreeMap<i64, (String, u64)>>,
    is_done: AtomicBool,
}

impl Balancer {
    /// Likes a post as one new user after another, and never retries. Returns how many it made.
    async fn call(&self, post: i64, token: &str) -> u64 {
        let mut user = 0;
        while !self.is_done.load(Ordering::Relaxed) {
            let chosen = self.rotation.borrow().choose(&mut rand::rng()).cloned();
            let url = chosen.unwrap();
            let connection = Api::new(url.clone(), Some(token));
            while !self.is_done.load(Ordering::Relaxed) {
                let place = (url.clone(), user);
                (self.callers).send_modify(|callers| drop(callers.insert(post, place)));
                user += 1;
                let reply = like(&connection, post, user).await;
                let is_closed = reply.header("connection") == Some("close");
                assert_eq!(reply.ok(), written(true, true, user), "post {post}");
                if is_closed {
                    break;
                }
            }
        }
        user
    }

    /// Waits until every caller has made a few more likes.
    async fn gets_on(&self) {
        let before = self.callers.borrow().clone();
        eventually("more likes from every caller", || async {
            let now = self.callers.borrow();
            let has_moved = |(post, (_, made)): (&i64, &(String, u64))| now[post].1 >= made + 5;
            before.iter().all(has_moved).then_some(())
        })
        .await;
    }

    async fn remove(&self, url: &str) {
        (self.rotation).send_modify(|rotation| rotation.retain(|other| other != url));
        eventually("the last caller to leave", || async {
            let callers = self.callers.borrow();
            callers.values().all(|(at, _)| at != url).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn a_rolling_restart_of_both_services_fails_no_request_and_loses_no_write() {
    const POSTS: i64 = 16;
    let mut likes = Installation::shared()
        .partitions(2)
        .apis(2)
        .consumers(2)
        .prepare()
        .await;
    for api in &mut likes.apis {
        api.env("LIKES_DRAIN", ENDLESS);
    }
    likes.start().await;
    let (token, subscriber) = (likes.token.clone(), likes.subscribe("*.*.count").await);
    let balancer = Balancer::default();
    (balancer.rotation).send_replace(likes.apis.iter().map(|api| api.url().into()).collect());

    let load = join_all((1..=POSTS).map(|post| balancer.call(post, &token)));
    let roll = async {
        for old in 0..2 {
            balancer.gets_on().await;
            likes.add_consumer(&Stores::shared()).spawn().ready().await;
            assert!(likes.consumers[old].stop().await.success());

            let new = likes.add_api(&Stores::shared());
            new.spawn().ready().await;
            (balancer.rotation).send_modify(|rotation| rotation.push(new.url().into()));
            let old = &mut likes.apis[old];
            old.terminate();
            let probe = old.api();
            eventually_eq(false, || probe.is_ok("/readyz")).await;
            balancer.gets_on().await;
            balancer.remove(old.url()).await;
            assert!(old.interrupt().await.success());
        }
        balancer.gets_on().await;
        balancer.is_done.store(true, Ordering::Relaxed);
    };
    let (made, ()) = tokio::join!(load, roll);

    likes.api(2).settle().await;
    for (post, made) in (1..).zip(&made) {
        assert_eq!(likes.post_count(post).await, Some(made.cast_signed()));
    }
    let counts = (1..=POSTS).map(|post| post.to_string()).zip(made).collect();
    eventually_eq(counts, || async { subscriber.counts("post.like") }).await;
}
