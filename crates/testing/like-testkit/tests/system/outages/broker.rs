//! RabbitMQ blocks, forgets, or is changed under us.

use lapin::options::QueueDeclareOptions;
use lapin::types::{AMQPValue, FieldTable};
use like_testkit::{Installation, RabbitMq, Stores, eventually};
use serde_json::json;

use super::Neighbour;
use crate::crowd::Crowd;
use crate::status::{reports, shows};

/// Both faults share a test, because a broker of its own is slow to start.
#[tokio::test]
async fn writes_go_on_through_a_memory_alarm_and_a_wipe_of_the_broker() {
    let mut rabbitmq = RabbitMq::start().await.unwrap();
    let stores = Stores {
        amqp_url: rabbitmq.url(),
        ..Stores::shared()
    };
    let mut likes = Installation::on(stores).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);

    let mut crowd = Crowd::on(&likes).await;
    let watermark = "set_vm_memory_high_watermark";
    rabbitmq.ctl(&[watermark, "0.00001"]).await.unwrap();
    reports(&api, "memory or disk alarm").await;
    shows(&api, json!({ "/partitions/0/state": "degraded" })).await;
    crowd.gets_on().await;
    rabbitmq.ctl(&[watermark, "0.6"]).await.unwrap();
    crowd.finish(&likes).await.reaches(&subscriber).await;

    // These are confirmed, and go down with the queue.
    likes.consumers[0].kill().await;
    let crowd = Crowd::through(&[api], 11..=14).await;
    rabbitmq.wipe().await.unwrap();
    likes.start().await;
    crowd.finish(&likes).await;
}

#[tokio::test]
async fn a_deleted_ledger_queue_returns_and_its_writes_are_sent_again() {
    let mut likes = Installation::shared().start().await;
    let (api, neighbour) = (likes.api(0), Neighbour::of(&likes).await);
    let delete = || {
        let queue = neighbour.ledger_queue.as_str().into();
        neighbour.channel.queue_delete(queue, Default::default())
    };

    // No later write comes to show the gap.
    likes.consumers[0].stop().await;
    for user in 1..=5 {
        api.like("post", 50, user).await.ok();
    }
    assert!(delete().await.unwrap() >= 5);
    likes.start().await;
    shows(&api, json!({ "/settled": true, "/applied": 5 })).await;
    assert_eq!(likes.post_count(50).await, Some(5));

    let crowd = Crowd::on(&likes).await;
    delete().await.unwrap();
    crowd.finish(&likes).await;
}

#[tokio::test]
async fn a_deleted_exchange_returns_and_carries_both_kinds_of_event() {
    let likes = Installation::shared().start().await;
    let neighbour = Neighbour::of(&likes).await;
    let crowd = Crowd::on(&likes).await;

    let exchange = neighbour.exchange.as_str().into();
    let delete = neighbour
        .channel
        .exchange_delete(exchange, Default::default());
    delete.await.unwrap();
    crowd.finish(&likes).await;
    let channel = neighbour.connection.create_channel().await.unwrap();
    let passive = lapin::options::ExchangeDeclareOptions {
        passive: true,
        ..Default::default()
    };
    let (exchange, topic) = (
        neighbour.exchange.as_str().into(),
        lapin::ExchangeKind::Topic,
    );
    let exists = channel.exchange_declare(exchange, topic, passive, FieldTable::default());
    exists.await.expect("the exchange was not declared again");

    likes.api(0).settle().await;
    let subscriber = likes.subscribe("#").await;
    let crowd = Crowd::through(&[likes.api(0)], 11..=12).await;
    crowd.finish(&likes).await.reaches(&subscriber).await;
}

#[tokio::test]
async fn a_subscribers_full_queue_stops_neither_writes_nor_other_subscribers() {
    let likes = Installation::shared().start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    let Neighbour {
        channel, exchange, ..
    } = &Neighbour::of(&likes).await;
    for kind in ["classic", "quorum"] {
        let mut limits = FieldTable::default();
        for (name, value) in [
            ("x-queue-type", AMQPValue::LongString(kind.into())),
            ("x-overflow", AMQPValue::LongString("reject-publish".into())),
            ("x-max-length", AMQPValue::LongInt(1)),
        ] {
            limits.insert(name.into(), value);
        }
        let name = format!("{}.full.{kind}", likes.namespace);
        let (queue, exchange) = (|| name.as_str().into(), exchange.as_str().into());
        let declare = channel.queue_declare(queue(), QueueDeclareOptions::durable(), limits);
        declare.await.unwrap();
        let (options, none) = (Default::default(), FieldTable::default());
        let bind = channel.queue_bind(queue(), exchange, "#".into(), options, none);
        bind.await.unwrap();
    }

    let crowd = Crowd::on(&likes).await;
    eventually("refused events in the status", || async {
        let refused = api.status().await["partitions"][0]["refused_events"].as_u64();
        refused.filter(|&refused| refused > 10)
    })
    .await;
    crowd.finish(&likes).await.reaches(&subscriber).await;
    api.settle().await;
}

#[tokio::test]
async fn events_that_a_queue_refuses_for_a_moment_are_sent_again() {
    let likes = Installation::shared().start().await;
    let (api, witness) = (likes.api(0), likes.subscribe("#").await);
    let neighbour = Neighbour::of(&likes).await;
    let mut limits = FieldTable::default();
    let overflow = AMQPValue::LongString("reject-publish".into());
    limits.insert("x-overflow".into(), overflow);
    limits.insert("x-max-length".into(), AMQPValue::LongInt(2));
    let name = format!("{}.small", likes.namespace);
    let (channel, queue) = (&neighbour.channel, || name.as_str().into());
    let declare = channel.queue_declare(queue(), QueueDeclareOptions::durable(), limits);
    declare.await.unwrap();
    let (exchange, none) = (neighbour.exchange.as_str().into(), FieldTable::default());
    let bind = channel.queue_bind(queue(), exchange, "#".into(), Default::default(), none);
    bind.await.unwrap();
    for _ in 0..2 {
        neighbour.announce("filler", &"{}").await;
    }

    // Every queue is offered an event at once, so the small one has refused what the witness has.
    api.like("post", 1, 7).await.ok();
    for key in ["post.like.changed", "post.like.count"] {
        eventually("the event to be sent again", || async {
            let events = witness.events();
            let copies = events.iter().filter(|event| event.routing_key == key);
            (copies.count() > 1).then_some(())
        })
        .await;
    }
    api.settle().await;
}
