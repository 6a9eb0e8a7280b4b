use futures_util::future::join_all;
use like_testkit::{Installation, Redis, eventually, eventually_eq};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use reqwest::Method;
use serde_json::json;

use super::{post, rows, set, with_all};
use crate::{jobs, outages::on_redis, toggles::written};

/// User 7, at this second of a minute long ago.
fn at(second: u32) -> String {
    format!("7?at=2020-01-01T00:00:{second:02}Z")
}

#[tokio::test]
async fn an_undo_that_arrives_first_outranks_the_like_that_it_undoes() {
    let mut likes = with_all(Installation::shared()).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    // Once with each write in the ledger before the next, and once with none of them there.
    for (id, settles) in [(1, true), (2, false)] {
        if !settles {
            likes.consumers[0].stop().await;
        }
        for (action, second, active, reply) in [
            ("like", 20, false, written(false, false, 0)),
            ("like", 10, true, written(false, false, 0)),
            ("dislike", 19, true, written(false, false, 0)),
            ("dislike", 30, true, written(true, true, 1)),
            ("like", 25, true, written(false, false, 0)),
            ("dislike", 29, false, written(true, false, 1)),
            ("favourite", 5, true, written(true, true, 1)),
            ("like", 30, true, written(true, true, 1)),
        ] {
            assert_eq!(
                set(&api, id, action, &at(second), active).await.ok(),
                reply,
                "{action} {second}"
            );
            if settles {
                api.settle().await;
            }
        }
        set(&api, id, "favourite", "7", false).await.ok();
        assert_eq!(
            set(&api, id, "favourite", &at(59), true).await.ok(),
            written(false, false, 0)
        );
        let active = json!({ "like": true, "dislike": false, "favourite": false });
        assert_eq!(post(&api, id, 7).await["active"], active);
    }
    likes.start().await;
    api.settle().await;
    assert_eq!(
        rows(&likes, "edges", "at = '2020-01-01 00:00:30Z'").await,
        2
    );
    let first = || async {
        subscriber
            .changes("post.like")
            .first()
            .map(|change| change["at"].clone())
    };
    eventually_eq(Some(json!("2020-01-01T00:00:30.000Z")), first).await;
}

#[tokio::test]
async fn a_retry_of_a_write_that_was_dated_ahead_does_not_undo_a_later_plain_write() {
    let mut likes = with_all(Installation::shared()).apis(2).start().await;
    let (api, other) = (likes.api(0), likes.api(1));
    let ahead = || {
        let time = chrono::Utc::now() + chrono::TimeDelta::seconds(55);
        format!("7?at={}", time.to_rfc3339())
    };
    let mut ids = 1..;
    // Once with each write in the ledger before the next, and once with none of them there.
    for settles in [true, false] {
        if !settles {
            likes.consumers[0].stop().await;
        }
        let send = async |api, id, action, user: &str, active| {
            let reply = set(api, id, action, user, active).await.ok();
            if settles {
                other.settle().await;
            }
            reply
        };
        for (dated, plain) in [
            (true, ("like", false)),
            (false, ("like", true)),
            (true, ("dislike", true)),
        ] {
            let (id, at) = (ids.next().unwrap(), ahead());
            send(&api, id, "like", &at, dated).await;
            send(&api, id, plain.0, "7", plain.1).await;
            let retry = send(&other, id, "like", &at, dated).await;
            assert_eq!(retry, written(!dated, false, (!dated).into()), "{plain:?}");
        }
        // Another write with the same time is no retry, so the later to arrive stands.
        let (id, at) = (ids.next().unwrap(), ahead());
        for active in [true, false, true] {
            let reply = send(&api, id, "like", &at, active).await;
            assert_eq!(reply, written(active, true, active.into()));
        }
    }
}

#[tokio::test]
async fn the_latest_time_wins_a_race_through_two_instances() {
    let likes = with_all(Installation::shared())
        .apis(2)
        .partitions(2)
        .start()
        .await;
    let apis = [likes.api(0), likes.api(1)];
    let mut random = StdRng::seed_from_u64(6);
    for id in 1..=20 {
        let mut seconds: Vec<u32> = (0..30).collect();
        seconds.shuffle(&mut random);
        let race = seconds.iter().enumerate().map(async |(place, &second)| {
            let action = if second == 29 { "like" } else { "dislike" };
            set(&apis[place % 2], id, action, &at(second), true)
                .await
                .ok()
        });
        join_all(race).await;
        let counts = post(&apis[0], id, 7).await["counts"].take();
        assert_eq!(
            (&counts["like"], &counts["dislike"]),
            (&json!(1), &json!(0)),
            "post {id}"
        );
    }
}

#[tokio::test]
async fn a_write_that_does_not_stand_is_answered_before_an_epochs_first_that_does() {
    let redis = Redis::start().await.unwrap();
    let likes = with_all(on_redis(redis.url())).apis(2).start().await;
    let apis = [likes.api(0), likes.api(1)];
    set(&apis[0], 1, "like", &at(20), true).await.ok();
    jobs::run(&apis[0], json!({ "type": "suspend_users", "users": [8] })).await;
    redis.command::<()>(&["FLUSHALL"]).await.unwrap();
    for api in &apis {
        let reads = || async { (api.totals(7).await.status == 200).then_some(()) };
        eventually("a new epoch", reads).await;
        let late = set(api, 1, "like", &at(10), false).await;
        assert_eq!(late.ok(), written(true, false, 1));
        set(api, 1, "like", "8", true).await.problem(409);
    }
}

#[tokio::test]
async fn a_time_is_rfc_3339_and_not_ahead() {
    let likes = with_all(Installation::shared()).start().await;
    let api = likes.api(0);
    for (time, cause) in [
        ("2999-01-01T00:00:00Z", "at most a minute ahead"),
        ("1969-12-31T23:59:59Z", "before 1970"),
        ("2020-01-01", "RFC 3339"),
        ("2020-01-01T00:00:00+08:00", "%2B"),
        ("", "RFC 3339"),
    ] {
        let path = format!("/v1/items/post/1/like/7?at={time}");
        let problem = api.send(Method::PUT, &path).await.problem(400);
        assert!(
            problem["detail"].as_str().unwrap().contains(cause),
            "{problem}"
        );
    }
    let write = |active, at| json!({ "kind": "post", "item": 1, "action": "like", "user": 7, "active": active, "at": at });
    let writes = [
        write(true, "2020-01-01T08:00:01.000001+08:00"),
        write(false, "2020-01-01T00:00:01Z"),
    ];
    let reply = api.post("/v1/batch", &json!({ "writes": writes })).await;
    let results = reply.ok()["results"].take();
    assert_eq!(
        results,
        json!([written(true, true, 1), written(true, false, 1)])
    );
    api.settle().await;
    assert_eq!(
        rows(&likes, "edges", "at = '2020-01-01 00:00:01.000001Z'").await,
        1
    );
}
