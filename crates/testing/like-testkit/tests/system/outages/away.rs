//! What goes on and what waits while one part is away.

use like_testkit::{Installation, Proxy, Stores, eventually, eventually_eq};
use serde_json::json;

use super::Links;
use crate::crowd::{Crowd, answered};
use crate::residency::stock;
use crate::status::{refused, reports, shows};
use crate::toggles::{state, written};

#[tokio::test]
async fn without_the_broker_writes_go_on_degraded_while_columns_and_events_wait() {
    let mut links = Links::to(&Stores::shared()).await;
    let likes = links.install().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);

    links.broker.cut().await;
    let mut crowd = Crowd::on(&likes).await;
    let degraded = json!({
        "/healthy": false, "/settled": false, "/applied": 0,
        "/stores/rabbitmq/state": "away", "/partitions/0/state": "degraded",
    });
    shows(&api, degraded).await;
    reports(&api, "Do not restart Redis").await;
    crowd.gets_on().await;
    assert_eq!(likes.post_count(1).await, Some(0));
    assert!(subscriber.events().is_empty());

    links.broker.restore().await.unwrap();
    crowd.finish(&likes).await.reaches(&subscriber).await;
    shows(&api, json!({ "/settled": true, "/problems": [] })).await;
}

#[tokio::test]
async fn after_degraded_mode_a_reply_waits_for_the_broker_again() {
    let mut links = Links::to(&Stores::shared()).await;
    let mut likes = links.install().await;
    let api = likes.api(0);
    links.broker.cut().await;
    answered(|| api.like("post", 1, 1)).await;
    links.broker.restore().await.unwrap();
    shows(&api, json!({ "/healthy": true, "/settled": true })).await;

    // A reply can pass a held message only if the partition is degraded anew.
    let log_before = likes.apis[0].log().len();
    let hold = links.broker.hold_at("post.like.changed");
    answered(|| api.like("post", 1, 2)).await;
    assert!(likes.apis[0].log()[log_before..].contains("is degraded: RabbitMQ"));
    hold.reached().await;
    drop(hold);
    api.settle().await;
    likes.stop().await;
    assert_eq!(likes.post_count(1).await, Some(2));
}

#[tokio::test]
async fn without_the_consumer_writes_go_on_to_the_backlog_bound_and_resume_after_it() {
    let setup = Installation::shared().setting("max_backlog = 20");
    let mut likes = setup.start().await;
    let api = likes.api(0);
    api.settle().await;
    likes.consumers[0].kill().await;

    for user in 1..=19 {
        let reply = api.like("post", 1, user).await;
        assert_eq!(reply.ok(), written(true, true, user));
    }
    reports(&api, "Check that counter-consumer runs").await;
    api.like("post", 1, 20).await.ok();
    refused(api.like("post", 1, 21).await, "max_backlog");
    assert_eq!(api.state("post", 1, 21).await.ok(), state(false, 20));
    assert_eq!(api.state("post", 2, 1).await.ok(), state(false, 0));
    let full = json!({ "/healthy": false, "/partitions/0/state": "full", "/partitions/0/lag": 20 });
    shows(&api, full).await;
    reports(&api, "max_backlog").await;
    assert_eq!(likes.post_count(1).await, Some(0));

    likes.start().await;
    let resumed = answered(|| api.like("post", 1, 21)).await;
    assert_eq!(resumed, written(true, true, 21));
    shows(&api, json!({ "/settled": true, "/problems": [] })).await;
    assert_eq!(likes.post_count(1).await, Some(21));
}

#[tokio::test]
async fn without_postgres_resident_items_and_their_events_go_on_and_cold_ones_get_503() {
    let mut links = Links::to(&Stores::shared()).await;
    let likes = links.install().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    stock(&likes, 50..=50, 1).await;
    let mut crowd = Crowd::on(&likes).await;

    links.postgres.cut().await;
    let away = json!({ "/healthy": false, "/settled": false, "/stores/postgres/state": "away" });
    shows(&api, away).await;
    refused(api.like("post", 50, 1).await, "Postgres is away");
    refused(api.state("post", 50, 1).await, "Postgres is away");
    refused(api.feed("post", &[1, 50], 1).await, "Postgres is away");
    let (column, heard) = (likes.post_count(1).await, subscriber.events().len());
    // For well over the second in which the last poll of the ledger vouches for the epoch.
    for _ in 0..10 {
        crowd.gets_on().await;
    }
    assert!(subscriber.events().len() > heard);
    assert_eq!(likes.post_count(1).await, column);

    links.postgres.restore().await.unwrap();
    crowd.finish(&likes).await.reaches(&subscriber).await;
    assert_eq!(answered(|| api.state("post", 50, 1)).await, state(true, 1));
}

#[tokio::test]
async fn without_redis_requests_get_503_while_columns_and_counts_go_on() {
    let mut links = Links::to(&Stores::shared()).await;
    let mut likes = links.install().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    likes.consumers[0].stop().await;
    api.like("post", 1, 7).await.ok();

    links.redis.cut().await;
    refused(api.like("post", 1, 8).await, "Redis is away");
    refused(api.state("post", 1, 7).await, "Redis is away");
    let away = json!({
        "/healthy": false, "/settled": false,
        "/stores/redis/state": "away", "/partitions/0/state": "away",
    });
    shows(&api, away).await;
    likes.start().await;
    eventually_eq(Some(1), || likes.post_count(1)).await;
    eventually_eq(Some(1), || async {
        subscriber.counts("post.like").remove("1")
    })
    .await;

    links.redis.restore().await.unwrap();
    let resumed = answered(|| api.like("post", 1, 8)).await;
    assert_eq!(resumed, written(true, true, 2));
}

#[tokio::test]
async fn an_instance_whose_network_is_still_healing_acknowledges_nothing_without_the_broker() {
    let mut links = Links::to(&Stores::shared()).await;
    let likes = links.install().await;
    let api = likes.api(0);
    api.like("post", 1, 7).await.ok();
    links.postgres.cut().await;
    links.broker.cut().await;
    let neither = json!({ "/stores/postgres/state": "away", "/stores/rabbitmq/state": "away" });
    shows(&api, neither).await;
    api.like("post", 1, 8).await.problem(503);

    // Its Redis primary may have been replaced, and the ledger may not show that yet.
    let healed = std::time::Instant::now();
    links.postgres.restore().await.unwrap();
    answered(|| api.like("post", 1, 9)).await;
    assert!(healed.elapsed().as_secs() >= 5, "{:?}", healed.elapsed());
    shows(&api, json!({ "/partitions/0/state": "degraded" })).await;
}

#[tokio::test]
async fn an_instance_that_reaches_only_redis_stops_answering() {
    let mut links = Links::to(&Stores::shared()).await;
    let likes = links.install().await;
    let api = likes.api(0);
    let crowd = Crowd::on(&likes).await;

    links.postgres.cut().await;
    links.broker.cut().await;
    let read = eventually("a refusal", || async {
        Some(api.state("post", 1, 1).await).filter(|reply| reply.status != 200)
    });
    refused(read.await, "RabbitMQ has been out of reach too");
    refused(
        api.like("post", 1, 1).await,
        "RabbitMQ has been out of reach too",
    );

    links.postgres.restore().await.unwrap();
    links.broker.restore().await.unwrap();
    crowd.finish(&likes).await;
}

/// The open connections to one store never speak or close again. Once the status shows that, new
/// connections work.
async fn outlive_silent_connections(store: &str, link: fn(&Links) -> &Proxy) {
    let shared = Stores::shared();
    let (doomed, sound) = (Links::to(&shared).await, Links::to(&shared).await);
    let links = Links::to(&doomed.stores()).await;
    let likes = links.install().await;
    let subscriber = likes.subscribe("#").await;
    let crowd = Crowd::on(&likes).await;

    link(&doomed).silence();
    shows(
        &likes.api(0),
        json!({ format!("/stores/{store}/state"): "away" }),
    )
    .await;
    link(&links).retarget(&link(&sound).url()).unwrap();
    crowd.finish(&likes).await.reaches(&subscriber).await;
}

#[tokio::test]
async fn silent_connections_to_redis_are_replaced() {
    outlive_silent_connections("redis", |links| &links.redis).await;
}

#[tokio::test]
async fn silent_connections_to_the_broker_are_replaced() {
    outlive_silent_connections("rabbitmq", |links| &links.broker).await;
}

#[tokio::test]
async fn silent_connections_to_postgres_are_replaced() {
    outlive_silent_connections("postgres", |links| &links.postgres).await;
}

#[tokio::test]
async fn a_write_waits_for_a_broker_that_has_only_just_gone() {
    let mut links = Links::to(&Stores::shared()).await;
    let likes = links.install().await;
    let api = likes.api(0);
    api.like("post", 1, 7).await.ok();
    api.settle().await;
    let cut = std::time::Instant::now();
    links.broker.cut().await;
    answered(|| api.like("post", 1, 8)).await;
    assert!(cut.elapsed().as_millis() >= 1500, "{:?}", cut.elapsed());
}
