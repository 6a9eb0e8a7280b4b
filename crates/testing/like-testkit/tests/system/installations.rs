//! Each installation keeps to its own stores.

use lapin::{Connection, ConnectionProperties, ExchangeKind, options::ExchangeDeclareOptions};
use like_testkit::{Installation, Proxy, Redis, Stores, eventually_eq};
use serde_json::json;

use crate::crowd::answered;
use crate::likectl::{Run, own_redis};
use crate::stalls::own_database;
use crate::status::{logs, shows};

/// No column, so that nothing but the stores can fail a check.
const KINDS: &str = "[kinds.post.actions.like]";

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

fn redis_mark(likes: &Installation) -> String {
    format!("{}:{{0}}:installation", likes.namespace)
}

async fn is_redis_marked(likes: &Installation, redis_url: &str) -> bool {
    let exists = Redis::command_to(redis_url, &["EXISTS", &redis_mark(likes)]).await;
    exists.unwrap()
}

/// Waits until both stores are marked, and returns a connection to the broker.
async fn expect_marks(likes: &Installation) -> Connection {
    eventually_eq(true, || is_redis_marked(likes, &likes.stores.redis_url)).await;
    let connect = Connection::connect(&likes.stores.amqp_url, ConnectionProperties::default());
    let connection = connect.await.unwrap();
    let mark = format!("{}.installation", likes.namespace);
    eventually_eq(true, || async {
        let passive = ExchangeDeclareOptions {
            passive: true,
            ..Default::default()
        };
        let channel = connection.create_channel().await.unwrap();
        let (name, kind) = (mark.as_str().into(), ExchangeKind::Fanout);
        let declare = channel.exchange_declare(name, kind, passive, Default::default());
        declare.await.is_ok()
    })
    .await;
    connection
}

/// Leaves the stores as a version that had no ids does.
async fn remove_marks(likes: &Installation) {
    let connection = expect_marks(likes).await;
    let deleted =
        Redis::command_to::<()>(&likes.stores.redis_url, &["DEL", &redis_mark(likes)]).await;
    deleted.unwrap();
    let channel = connection.create_channel().await.unwrap();
    let mark = format!("{}.installation", likes.namespace);
    let deleted = channel.exchange_delete(mark.as_str().into(), Default::default());
    deleted.await.unwrap();
}

#[tokio::test]
async fn a_process_with_another_ledger_refuses_productions_redis_and_rabbitmq() {
    let mut production = Installation::shared().kinds(KINDS).start().await;
    expect_count_after_like(&production, 1).await;
    expect_marks(&production).await;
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
    let mut production = Installation::shared().kinds(KINDS).start().await;
    expect_count_after_like(&production, 1).await;
    expect_marks(&production).await;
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
async fn stores_without_a_mark_are_taken_up_only_by_their_own_ledger() {
    let (redis, stores) = own_redis(&[]).await;
    let mut likes = Installation::on(stores).kinds(KINDS).prepare().await;
    let staging = async || Stores {
        redis_url: redis.url(),
        ..own_database("").await
    };
    let older = staging().await;
    let mut migrate = likes.likectl(&["migrate"]);
    migrate.envs(older.variables("LIKES_"));
    Run::of(migrate).await.exits(0);
    likes.start().await;
    expect_count_after_like(&likes, 1).await;

    remove_marks(&likes).await;
    expect_refusal(&mut likes, &older, "redis_url").await;
    likes.stop().await;
    expect_refusal(&mut likes, &staging().await, "redis_url").await;
    likes.start().await;
    expect_count_after_like(&likes, 2).await;
    expect_marks(&likes).await;

    redis.command::<()>(&["FLUSHALL"]).await.unwrap();
    expect_count_after_like(&likes, 3).await;
    expect_marks(&likes).await;
}

#[tokio::test]
async fn redis_is_not_marked_while_the_broker_cannot_be_checked() {
    let mut likes = Installation::shared().kinds(KINDS).prepare().await;
    let mut broker = Proxy::to(&likes.stores.amqp_url).await.unwrap();
    broker.cut().await;
    likes.apis[0]
        .env("LIKES_AMQP_URL", broker.url())
        .start()
        .await;
    logs(&likes.apis[0], &["cannot open a new epoch"]).await;
    assert!(!is_redis_marked(&likes, &likes.stores.redis_url).await);

    broker.restore().await.unwrap();
    expect_marks(&likes).await;
}
