//! The main job: a like is counted once, and reaches the column and the subscribers.

use std::fmt::Display;

use chrono::{DateTime, Utc};
use futures_util::future::join_all;
use like_client::{Edge, Write};
use like_testkit::{Installation, eventually_eq};
use reqwest::Method;
use serde_json::{Value, json};

pub fn written(active: bool, changed: bool, count: u64) -> Value {
    json!({ "active": active, "changed": changed, "count": count })
}

pub fn state(active: bool, count: u64) -> Value {
    json!({ "active": active, "count": count })
}

/// One write of a batch, for the action `like`.
pub fn write(kind: &str, item: impl Display, user: impl Display, active: bool) -> Write {
    Write::toggle(Edge::new(kind, item, "like", user), active)
}

/// The same write with its own time.
pub fn dated(mut write: Write, time: DateTime<Utc>) -> Write {
    if let Write::Toggle { at, .. } = &mut write {
        *at = Some(time);
    }
    write
}

/// [`write`] for a raw request, in which an id may be any JSON.
pub fn raw_write(
    kind: &str,
    item: impl Into<Value>,
    user: impl Into<Value>,
    active: bool,
) -> Value {
    json!({ "kind": kind, "item": item.into(), "action": "like", "user": user.into(), "active": active })
}

#[tokio::test]
async fn a_like_reaches_the_reply_the_column_the_subscriber_and_the_feed() {
    let likes = Installation::shared().start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("post.like.*").await);

    let reply = api.send(Method::PUT, "/v1/items/post/42/like/7").await;
    assert_eq!(reply.header("content-type"), Some("application/json"));
    assert_eq!(reply.ok(), written(true, true, 1));
    let read = api.get("/v1/items/post/42/like/7").await;
    assert_eq!(read.ok(), state(true, 1));
    assert_eq!(api.state("post", 42, 8).await.ok(), state(false, 1));
    let page = json!({ "items": [
        { "id": "42", "counts": { "like": 1 }, "active": { "like": true } },
        { "id": "41", "counts": { "like": 0 }, "active": { "like": false } },
    ]});
    assert_eq!(api.get("/v1/items/post?ids=42,41&user=7").await.ok(), page);

    api.settle().await;
    assert_eq!(likes.post_count(42).await, Some(1));
    assert_eq!(
        likes.number("SELECT sum(like_count) FROM posts").await,
        Some(1)
    );

    eventually_eq(2, || async { subscriber.events().len() }).await;
    let event = |key: &str| {
        let event = subscriber
            .events()
            .into_iter()
            .find(|event| event.routing_key == key)
            .unwrap();
        assert_eq!(
            *event.properties.delivery_mode(),
            Some(2),
            "{key} is not persistent"
        );
        event.body
    };
    let changed = event("post.like.changed");
    let (version, at) = (
        &changed["changes"][0]["version"],
        &changed["changes"][0]["at"],
    );
    assert!(version.as_u64().unwrap() < 1 << 53);
    let change = json!({
        "item": "42", "user": "7", "active": true, "count": 1,
        "version": version, "at": at, "origin": "user",
    });
    let envelope = |field: &str, entry| json!({ "schema": 1, "kind": "post", "action": "like", field: [entry] });
    assert_eq!(changed, envelope("changes", change));
    let count = json!({ "item": "42", "count": 1, "version": version });
    assert_eq!(event("post.like.count"), envelope("counts", count));
    let at = at.as_str().unwrap();
    let age = likes
        .number(&format!("SELECT extract(epoch FROM now() - '{at}')"))
        .await
        .unwrap();
    assert!(
        at.ends_with('Z') && (0..600).contains(&age),
        "{at} is not now"
    );
}

#[tokio::test]
async fn repeated_writes_and_unlikes_of_nothing_change_nothing() {
    let likes = Installation::shared().start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("*.*.changed").await);

    assert_eq!(
        api.unlike("post", 1, 7).await.ok(),
        written(false, false, 0)
    );
    assert_eq!(api.like("post", 1, 7).await.ok(), written(true, true, 1));
    assert_eq!(api.like("post", 1, 7).await.ok(), written(true, false, 1));
    assert_eq!(
        api.unlike("post", 1, 8).await.ok(),
        written(false, false, 1)
    );
    assert_eq!(api.unlike("post", 1, 7).await.ok(), written(false, true, 0));
    assert_eq!(
        api.unlike("post", 1, 7).await.ok(),
        written(false, false, 0)
    );
    api.like("post", 2, 7).await.ok();

    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(0));
    eventually_eq(
        vec![json!(["1", true]), json!(["1", false]), json!(["2", true])],
        || async {
            let changes = subscriber.changes("post.like");
            changes
                .iter()
                .map(|change| json!([change["item"], change["active"]]))
                .collect()
        },
    )
    .await;
    let status = api.status().await;
    assert_eq!(
        (&status["accepted"], &status["applied"]),
        (&json!(7), &json!(7))
    );
}

#[tokio::test]
async fn one_users_racing_likes_and_unlikes_alternate_and_count_at_most_once() {
    let likes = Installation::shared().apis(2).start().await;
    let (apis, subscriber) = (
        [likes.api(0), likes.api(1)],
        likes.subscribe("*.*.changed").await,
    );

    let race = (0..200).map(|n| {
        let (api, active) = (&apis[n % 2], n / 2 % 2 == 0);
        async move { (active, api.write(write("post", 1, 7, active)).await.ok()) }
    });
    let (mut turned_on, mut turned_off) = (0, 0);
    for (active, reply) in join_all(race).await {
        let changed = reply["changed"] == true;
        assert_eq!(reply, written(active, changed, active.into()));
        *(if active {
            &mut turned_on
        } else {
            &mut turned_off
        }) += u64::from(changed);
    }

    let count = turned_on - turned_off;
    assert!(
        turned_on > 0 && count <= 1,
        "on {turned_on} times, off {turned_off} times"
    );
    for api in &apis {
        assert_eq!(api.state("post", 1, 7).await.ok(), state(count == 1, count));
    }
    let alternating: Vec<_> = (0..turned_on + turned_off)
        .map(|n| json!(n % 2 == 0))
        .collect();
    eventually_eq(alternating, || async {
        subscriber
            .changes("post.like")
            .iter()
            .map(|change| change["active"].clone())
            .collect()
    })
    .await;
    apis[0].settle().await;
    assert_eq!(likes.post_count(1).await, Some(count.cast_signed()));
}

#[tokio::test]
async fn a_batch_answers_each_write_in_order_and_a_bad_one_fails_alone() {
    let likes = Installation::shared().partitions(4).start().await;
    let api = likes.api(0);

    let writes = [
        raw_write("post", 1, 7, true),
        raw_write("post", "1", "8", true),
        raw_write("post", "first", 7, true),
        raw_write("post", 2, 7, true),
        raw_write("comment", 1, 7, true),
        raw_write("post", 1, 7, false),
        raw_write("post", 1, 7, false),
    ];
    let reply = api.post("/v1/batch", &json!({ "writes": writes })).await;
    let results = reply.ok()["results"].take();

    assert_eq!(results.as_array().unwrap().len(), writes.len());
    assert_eq!(results[0], written(true, true, 1));
    assert_eq!(results[1], written(true, true, 2));
    assert_eq!(results[2]["error"]["status"], 400);
    assert_eq!(results[3], written(true, true, 1));
    assert_eq!(results[4]["error"]["status"], 404);
    assert_eq!(results[5], written(false, true, 1));
    assert_eq!(results[6], written(false, false, 1));
    api.settle().await;
    assert_eq!(
        [likes.post_count(1).await, likes.post_count(2).await],
        [Some(1), Some(1)]
    );
}

#[tokio::test]
async fn an_instance_that_has_read_an_item_sees_anothers_writes_to_it_at_once() {
    let likes = Installation::shared().apis(2).start().await;
    let (writer, reader) = (likes.api(0), likes.api(1));

    for user in 1..=20 {
        assert_eq!(
            reader.state("post", 1, user).await.ok(),
            state(false, user - 1)
        );
        writer.like("post", 1, user).await.ok();
        assert_eq!(reader.state("post", 1, user).await.ok(), state(true, user));
    }
    writer.unlike("post", 1, 20).await.ok();
    assert_eq!(reader.state("post", 1, 20).await.ok(), state(false, 19));

    // More than the reader will fetch from the outbox.
    let more = (1000..10_000).map(|user| write("post", 1, user, true));
    writer.write_all(more).await;
    assert_eq!(reader.state("post", 1, 9999).await.ok(), state(true, 9019));
}
