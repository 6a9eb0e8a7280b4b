//! Each installation keeps to its own stores.

use lapin::{Connection, ConnectionProperties};
use like_testkit::{Installation, Proxy, Redis, Stores};
use serde_json::json;

use crate::crowd::answered;
use crate::likectl::{Run, own_redis};
use crate::stalls::own_database;
use crate::status::{logs, shows};

/// Expects `likectl check` and a new like-api to refuse these stores, and to name the setting.
async fn expect_refusal(likes: &mut Installation, stores: &Stores, setting: &str) {
    let mut check = likes.likectl(&["check"]);
    check.envs(stores.variables("LIKES_"));
    Run::of(check).await.exits(1).says("another installation");
    let refusal = likes.add_api(stores).refusal().await;
    let is_clear = refusal.contains(setting) && refusal.contains("another installation");
    assert!(is_clear, "{refusal}");
    likes.apis.pop();
}

async fn expect_count_after_like(likes: &Installation, user: i64) {
    let api = likes.api(0);
    assert_eq!(answered(|| api.like("post", 1, user)).await["count"], user);
    shows(&api, json!({ "/healthy": true, "/settled": true })).await;
}

#[tokio::test]
async fn a_process_with_another_ledger_refuses_productions_redis_and_rabbitmq() {
    let mut production = Installation::shared().start().await;
    expect_count_after_like(&production, 1).await;
    let epoch = crate::status::epoch(&production.api(0)).await;

    let mut staging = own_database("").await;
    expect_refusal(&mut production, &staging, "redis_url").await;
    let refusal = production.add_consumer(&staging).refusal().await;
    assert!(refusal.contains("another installation"), "{refusal}");
    let (redis, _) = own_redis(&[]).await;
    staging.redis_url = redis.url();
    expect_refusal(&mut production, &staging, "amqp_url").await;
    assert_eq!(redis.command::<i64>(&["DBSIZE"]).await.unwrap(), 0);

    expect_count_after_like(&production, 2).await;
    assert_eq!(crate::status::epoch(&production.api(0)).await, epoch);
}

#[tokio::test]
async fn stores_that_are_away_at_the_start_are_refused_once_they_are_back() {
    let mut production = Installation::shared().start().await;
    expect_count_after_like(&production, 1).await;
    let mut staging = own_database("").await;
    let mut redis = Proxy::to(&staging.redis_url).await.unwrap();
    let mut broker = Proxy::to(&staging.amqp_url).await.unwrap();
    (staging.redis_url, staging.amqp_url) = (redis.url(), broker.url());
    redis.cut().await;
    broker.cut().await;
    production.add_api(&staging).start().await;
    production.add_consumer(&staging).start().await;
    logs(&production.apis[1], &["partition 0", "redis_url"]).await;
    logs(&production.consumers[1], &["ledger queue", "amqp_url"]).await;

    redis.restore().await.unwrap();
    broker.restore().await.unwrap();
    logs(&production.apis[1], &["another installation"]).await;
    logs(&production.consumers[1], &["another installation"]).await;
    expect_count_after_like(&production, 2).await;
}

#[tokio::test]
async fn stores_without_a_mark_are_taken_up_by_their_own_ledger_and_by_no_newer_one() {
    let (redis, stores) = own_redis(&[]).await;
    let mut likes = Installation::on(stores).start().await;
    expect_count_after_like(&likes, 1).await;
    likes.stop().await;

    // This is how a version that had no ids leaves its stores.
    let key = format!("{}:{{0}}:installation", likes.namespace);
    let is_marked = async |redis: &Redis| redis.command::<bool>(&["EXISTS", &key]).await.unwrap();
    redis.command::<()>(&["DEL", &key]).await.unwrap();
    let connect = Connection::connect(&likes.stores.amqp_url, ConnectionProperties::default());
    let connection = connect.await.unwrap();
    let channel = connection.create_channel().await.unwrap();
    let mark = format!("{}.installation", likes.namespace);
    let deleted = channel.exchange_delete(mark.as_str().into(), Default::default());
    deleted.await.unwrap();

    let staging = Stores {
        redis_url: redis.url(),
        ..own_database("").await
    };
    expect_refusal(&mut likes, &staging, "redis_url").await;
    likes.start().await;
    expect_count_after_like(&likes, 2).await;
    assert!(is_marked(&redis).await);

    redis.command::<()>(&["FLUSHALL"]).await.unwrap();
    expect_count_after_like(&likes, 3).await;
    assert!(is_marked(&redis).await);
}
