//! The like-api that holds a partition's lease goes, and another takes over.

use like_testkit::{Installation, Proxy, Stores};
use serde_json::json;

use crate::crowd::Crowd;
use crate::status::{epoch, shows};

/// Instance 1 holds the lease, and reaches the broker by way of the proxy.
async fn two_instances() -> (Installation, Proxy) {
    let mut likes = Installation::shared().prepare().await;
    let broker = Proxy::to(&likes.stores.amqp_url).await.unwrap();
    let stores = Stores {
        amqp_url: broker.url(),
        ..Stores::shared()
    };
    likes.consumers[0].spawn();
    likes.add_api(&stores).spawn().ready().await;
    likes.start().await;
    relays(&likes, 1).await;
    (likes, broker)
}

async fn relays(likes: &Installation, instance: usize) {
    let relaying = json!({ "/partitions/0/relayed_here": true, "/partitions/0/state": "open" });
    shows(&likes.api(instance), relaying).await;
}

#[tokio::test]
async fn the_next_relay_sends_what_a_killed_one_had_not() {
    let (mut likes, mut broker) = two_instances().await;
    let subscriber = likes.subscribe("#").await;
    let first_epoch = epoch(&likes.api(0)).await;
    let mut crowd = Crowd::through(&[likes.api(0)], 1..=8).await;

    let in_flight = broker.hold_at("post.like.changed");
    in_flight.reached().await;
    likes.apis[1].kill().await;
    broker.cut().await;
    relays(&likes, 0).await;
    crowd.gets_on().await;

    broker.restore().await.unwrap();
    likes.start().await;
    crowd.finish(&likes).await.reaches(&subscriber).await;
    assert_eq!(epoch(&likes.api(0)).await, first_epoch);
}

#[tokio::test]
async fn a_relay_paused_past_its_lease_resumes_and_nothing_is_applied_twice() {
    let (mut likes, _broker) = two_instances().await;
    let mut crowd = Crowd::through(&[likes.api(0)], 1..=4).await;
    let stuck = Crowd::through(&[likes.api(1)], 5..=8).await;

    likes.apis[1].pause();
    relays(&likes, 0).await;
    crowd.gets_on().await;
    likes.apis[1].resume();

    crowd.finish(&likes).await;
    stuck.finish(&likes).await;
    shows(&likes.api(1), json!({ "/settled": true, "/problems": [] })).await;
}

#[tokio::test]
async fn an_instance_that_reaches_the_broker_takes_the_lease_from_one_that_does_not() {
    let (likes, mut broker) = two_instances().await;
    let subscriber = likes.subscribe("#").await;
    let crowd = Crowd::on(&likes).await;

    broker.cut().await;
    relays(&likes, 0).await;
    crowd.finish(&likes).await.reaches(&subscriber).await;
}

#[tokio::test]
async fn an_instance_and_a_consumer_that_alone_lose_postgres_give_way_to_those_that_have_it() {
    let mut likes = Installation::shared().prepare().await;
    let mut postgres = Proxy::to(&likes.stores.database_url).await.unwrap();
    let stores = Stores {
        database_url: postgres.url(),
        ..Stores::shared()
    };
    likes.add_consumer(&stores).spawn().ready().await;
    likes.add_api(&stores).spawn().ready().await;
    likes.start().await;
    relays(&likes, 1).await;

    postgres.cut().await;
    relays(&likes, 0).await;
    likes.api(0).like("post", 1, 7).await.ok();
    likes.api(0).settle().await;
    assert_eq!(likes.post_count(1).await, Some(1));
}
