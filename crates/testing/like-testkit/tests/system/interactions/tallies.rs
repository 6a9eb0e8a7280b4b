use futures_util::future::join_all;
use like_client::{Tally, Write};
use like_testkit::{Api, Installation, Proxy, Redis, eventually_eq};
use serde_json::{Value, json};

use super::{post, rows, set, tally, with_all};
use crate::{crowd::answered, outages::on_redis, status::shows};

fn tallied(changed: bool, count: i64) -> Value {
    json!({ "changed": changed, "count": count })
}

#[tokio::test]
async fn a_tally_counts_each_request_but_a_key_or_a_user_once() {
    let likes = with_all(Installation::shared()).apis(2).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    let share = async |user, key| tally(&api, 1, "share", user, key).await.ok();
    assert_eq!(share(None, None).await, tallied(true, 1));
    assert_eq!(share(None, None).await, tallied(true, 2));
    assert_eq!(share(Some(7), Some("a")).await, tallied(true, 3));
    assert_eq!(share(Some(7), Some("a")).await, tallied(false, 3));
    assert_eq!(share(Some(8), Some("a")).await, tallied(true, 4));
    assert_eq!(share(Some(7), Some("b")).await, tallied(true, 5));

    let views = (0..100).map(async |n| {
        tally(&likes.api(n % 2), 1, "view", Some(n as i64 / 10), None)
            .await
            .ok()
    });
    let counted = join_all(views)
        .await
        .into_iter()
        .filter(|reply| reply["changed"] == true);
    assert_eq!(counted.count(), 10);
    for _ in 0..3 {
        let seen = post(&api, 1, 7).await;
        assert_eq!(
            (&seen["counts"]["view"], &seen["counts"]["share"]),
            (&json!(10), &json!(5))
        );
        assert_eq!(
            seen["active"],
            json!({ "like": false, "dislike": false, "favourite": false })
        );
    }
    api.settle().await;
    assert_eq!(
        likes
            .number("SELECT view_count FROM posts WHERE id = 1")
            .await,
        Some(10)
    );
    eventually_eq(Some(5), || async {
        subscriber.counts("post.share").get("1").copied()
    })
    .await;
    let users: Vec<_> = subscriber
        .changes("post.share")
        .iter()
        .map(|c| c["user"].clone())
        .collect();
    assert_eq!(json!(users), json!([null, null, "7", "8", "7"]));
    let verify = likes.likectl(&["repair", "--yes"]).output().unwrap();
    assert!(verify.status.success(), "{verify:?}");
    assert_eq!(post(&api, 1, 7).await["counts"]["share"], 5);
}

#[tokio::test]
async fn a_request_of_the_wrong_shape_names_its_fault_and_counts_nothing() {
    let likes = with_all(Installation::shared()).start().await;
    let api = likes.api(0);
    let long = "k".repeat(256);
    for (reply, field) in [
        (tally(&api, 1, "view", None, None).await, "user"),
        (tally(&api, 1, "like", Some(7), None).await, "action"),
        (
            tally(&api, 1, "share", None, Some(&long)).await,
            "Idempotency-Key",
        ),
        (
            tally(&api, 1, "share", None, Some("")).await,
            "Idempotency-Key",
        ),
        (set(&api, 1, "view", "7", true).await, "action"),
        (api.get("/v1/items/post/1/view/7").await, "action"),
        (
            api.post("/v1/items/post/1/view", &json!({ "user": "ann" }))
                .await,
            "user",
        ),
    ] {
        assert_eq!(reply.problem(400)["field"], field);
    }
    let share = json!({ "kind": "post", "item": 1, "action": "share", "idempotency_key": "a" });
    let undo = json!({ "kind": "post", "item": 1, "action": "share", "active": false });
    let batch = json!({ "writes": [undo, share, share] });
    let results = &api.post("/v1/batch", &batch).await.ok()["results"];
    assert_eq!(results[0]["error"]["field"], "writes[0].active");
    assert_eq!(
        (&results[1], &results[2]),
        (&tallied(true, 1), &tallied(false, 1))
    );
    assert_eq!(post(&api, 1, 7).await["counts"]["view"], 0);
}

/// Views post 1 as each of these users, and returns how many were counted.
async fn view(api: &Api, users: std::ops::Range<i64>) -> usize {
    let write = |user| Write::Tally(Tally::new("post", 1, "view").user(user).without_key());
    let mut counted = 0;
    for writes in users.map(write).collect::<Vec<_>>().chunks(1000) {
        let results = api.batch(writes).await.ok()["results"].take();
        let changed = |result: &&Value| result["changed"].as_bool().expect("no error");
        counted += results.as_array().unwrap().iter().filter(changed).count();
    }
    counted
}

#[tokio::test]
async fn what_a_tally_remembers_outlasts_eviction_and_a_wipe() {
    // More viewers than one page of a large load.
    const VIEWERS: i64 = 23_000;
    let redis = Redis::start().await.unwrap();
    let setup = on_redis(redis.url()).setting(r#"idle_after = "1s""#);
    let likes = with_all(setup).start().await;
    let api = likes.api(0);
    assert_eq!(view(&api, 0..VIEWERS).await, VIEWERS as usize);
    tally(&api, 2, "view", Some(7), None).await.ok();
    tally(&api, 2, "share", None, Some("a")).await.ok();
    for wipe in [false, true] {
        match wipe {
            true => redis.command::<()>(&["FLUSHALL"]).await.unwrap(),
            false => shows(&api, json!({ "/partitions/0/resident_items": 0 })).await,
        }
        let again =
            async |post, action, user, key| answered(|| tally(&api, post, action, user, key)).await;
        assert_eq!(again(2, "share", None, Some("a")).await, tallied(false, 1));
        assert_eq!(again(2, "view", Some(7), None).await, tallied(false, 1));
        assert_eq!(
            again(1, "view", Some(7), None).await,
            tallied(false, VIEWERS)
        );
        assert_eq!(view(&api, 0..VIEWERS).await, 0);
    }
    assert_eq!(view(&api, VIEWERS - 1..VIEWERS + 1).await, 1);
}

#[tokio::test]
async fn records_expire_from_both_stores_and_only_the_total_lasts() {
    let redis = Redis::start().await.unwrap();
    let likes = with_all(on_redis(redis.url())).start().await;
    let api = likes.api(0);
    for user in 0..20 {
        tally(&api, 1, "glance", Some(user), Some("a")).await.ok();
        tally(&api, 1, "share", Some(user), None).await.ok();
    }
    api.settle().await;
    assert_eq!(rows(&likes, "tally_keys", "true").await, 40);
    let sets = || async {
        redis
            .command::<Vec<String>>(&["KEYS", "*:post.*"])
            .await
            .unwrap()
    };
    eventually_eq(Vec::<String>::new(), sets).await;
    eventually_eq(0, || rows(&likes, "tally_keys", "true")).await;
    for (table, lasting) in [("edges", 0), ("touches", 0), ("counts", 2)] {
        assert_eq!(rows(&likes, table, "true").await, lasting, "{table}");
    }
    assert_eq!(
        tally(&api, 1, "glance", Some(0), Some("a")).await.ok(),
        tallied(true, 21)
    );
}

#[tokio::test]
async fn a_view_whose_reply_is_lost_counts_once() {
    let redis = Redis::start().await.unwrap();
    let network = Proxy::to(&redis.url()).await.unwrap();
    let likes = with_all(on_redis(network.url())).start().await;
    let api = likes.api(0);
    let total = || async {
        answered(|| api.feed("post", &[1], 7)).await["items"][0]["counts"]["share"].take()
    };
    tally(&api, 1, "share", None, None).await.ok();
    for (key, expected) in [(None, 2), (Some("a"), 3)] {
        // Redis gets the call only when its sender has given up.
        let hold = network.hold_at("123454321");
        tally(&api, 1, "share", Some(123454321), key)
            .await
            .problem(503);
        drop(hold);
        eventually_eq(json!(expected), total).await;
    }
    let again = answered(|| tally(&api, 1, "share", Some(123454321), Some("a"))).await;
    assert_eq!(again, tallied(false, 3));
    api.settle().await;
    assert_eq!(total().await, 3);
}
