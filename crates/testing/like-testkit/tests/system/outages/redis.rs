//! Redis forgets, goes back in time, or is replaced, while people are liking.

use std::collections::BTreeMap;

use like_testkit::{Installation, Proxy, Redis, Stores, eventually, eventually_eq};
use serde_json::json;

use super::on_redis;
use crate::crowd::Crowd;
use crate::status::{epoch, reports, shows};

/// Breaks Redis under two instances, and says whether that took a new epoch.
async fn outlive(fault: impl AsyncFnOnce(&mut Redis, &mut Crowd)) -> bool {
    let mut redis = Redis::start().await.unwrap();
    let likes = on_redis(redis.url()).partitions(2).apis(2).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    let mut crowd = Crowd::on(&likes).await;
    let before = epoch(&api).await;

    fault(&mut redis, &mut crowd).await;
    crowd.finish(&likes).await.reaches(&subscriber).await;
    shows(&api, json!({ "/settled": true, "/problems": [] })).await;
    epoch(&api).await > before
}

async fn run(redis: &Redis, words: &[&str]) {
    redis.command::<()>(words).await.unwrap();
}

#[tokio::test]
async fn flushall_loses_nothing() {
    assert!(outlive(async |redis, _| run(redis, &["FLUSHALL"]).await).await);
}

#[tokio::test]
async fn a_restart_with_nothing_loses_nothing() {
    assert!(outlive(async |redis, _| redis.wipe().await.unwrap()).await);
}

#[tokio::test]
async fn an_old_snapshot_is_never_served() {
    let restore = async |redis: &mut Redis, crowd: &mut Crowd| {
        run(redis, &["SAVE"]).await;
        crowd.gets_on().await;
        redis.kill().await.unwrap();
        redis.start_again().await.unwrap();
        assert!(redis.log().contains("DB loaded from disk"));
    };
    assert!(outlive(restore).await);
}

#[tokio::test]
async fn script_flush_costs_no_epoch() {
    assert!(!outlive(async |redis, _| run(redis, &["SCRIPT", "FLUSH"]).await).await);
}

#[tokio::test]
async fn an_old_primary_that_lives_on_and_then_answers_readonly_gives_no_stale_answer() {
    let old = Redis::start_with(&["--repl-diskless-sync-delay", "0"])
        .await
        .unwrap();
    let follow = ["--replicaof", "127.0.0.1", &old.port().to_string()];
    let new = Redis::start_with(&follow).await.unwrap();
    eventually_eq(true, || async {
        let info: String = new.command(&["INFO"]).await.unwrap();
        info.contains("master_link_status:up")
    })
    .await;
    let mut likes = Installation::shared().apis(0).prepare().await;
    let mut names = Vec::new();
    for _ in 0..2 {
        let name = names.push_mut(Proxy::to(&old.url()).await.unwrap());
        likes.add_api(&Stores {
            redis_url: name.url(),
            ..Stores::shared()
        });
    }
    likes.start().await;
    let subscriber = likes.subscribe("#").await;
    let mut crowd = Crowd::on(&likes).await;
    let mut move_name = async |instance: usize| {
        let name: &mut Proxy = &mut names[instance];
        name.retarget(&new.url()).unwrap();
        name.cut().await;
        name.restore().await.unwrap();
    };

    // The promoted replica lacks the writes that follow. Only one instance learns of it.
    run(&new, &["REPLICAOF", "NO", "ONE"]).await;
    crowd.gets_on().await;
    move_name(0).await;
    for _ in 0..2 {
        let before = epoch(&likes.api(0)).await;
        eventually_eq(true, || async { epoch(&likes.api(0)).await > before }).await;
    }

    run(&old, &["REPLICAOF", "127.0.0.1", &new.port().to_string()]).await;
    shows(&likes.api(1), json!({ "/stores/redis/state": "away" })).await;
    reports(&likes.api(1), "replica").await;
    likes.api(1).state("post", 1, 1).await.problem(503);
    crowd.gets_on().await;

    move_name(1).await;
    crowd.finish(&likes).await.reaches(&subscriber).await;
}

#[tokio::test]
async fn no_version_is_used_twice_when_redis_is_wiped_again_at_each_step_of_opening() {
    let redis = Redis::start().await.unwrap();
    let mut likes = on_redis(redis.url()).apis(2).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    let mut crowd = Crowd::on(&likes).await;
    let meta = format!("{}:{{0}}:meta", likes.namespace);
    let has = async |field| {
        let exists = redis.command::<bool>(&["HEXISTS", &meta, field]).await;
        exists.unwrap()
    };

    let first = epoch(&api).await;
    run(&redis, &["FLUSHALL"]).await;
    let closed = format!(
        "SELECT count(*) FROM {}.partitions WHERE NOT open OR epoch > {first}",
        likes.namespace
    );
    eventually_eq(Some(1), || likes.number(&closed)).await;
    // With the consumer stopped the opening fence waits, and its token is gone when it arrives.
    likes.consumers[0].stop().await;
    run(&redis, &["FLUSHALL"]).await;
    shows(&api, json!({ "/partitions/0/state": "opening" })).await;
    reports(&api, "counter-consumer").await;
    eventually("a token", || async {
        let opened = epoch(&api).await > first;
        (has("token").await || opened).then_some(())
    })
    .await;
    run(&redis, &["FLUSHALL"]).await;
    likes.consumers[0].spawn();
    eventually_eq(true, || has("epoch")).await;
    run(&redis, &["FLUSHALL"]).await;
    crowd.gets_on().await;
    crowd.finish(&likes).await.reaches(&subscriber).await;

    let changes = subscriber.changes("post.like");
    assert!(changes.is_sorted_by(|a, b| a["version"].as_u64() < b["version"].as_u64()));
    let mut counts = BTreeMap::new();
    for change in &changes {
        let count = change["count"].as_u64();
        let before = counts.insert(change["item"].as_str(), count).flatten();
        assert!(
            before <= count,
            "a later version has an older count: {change}"
        );
    }
}
