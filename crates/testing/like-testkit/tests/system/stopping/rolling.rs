//! A rolling restart behind a load balancer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use like_testkit::{Api, Installation, Stores, eventually, eventually_eq};
use rand::seq::IndexedRandom;
use tokio::sync::watch;

use super::{ENDLESS, like};
use crate::toggles::written;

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
