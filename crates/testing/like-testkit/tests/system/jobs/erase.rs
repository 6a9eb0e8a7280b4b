use like_testkit::{Installation, Redis, eventually, eventually_eq, toggle};
use serde_json::json;

use super::{SHORT_MARGIN, done, like_all, run, start};
use crate::{
    interactions::{post, rows, set, tally, with_all},
    outages::on_redis,
    residency::{stock, stock_tally},
    toggles::{state, written},
};

/// No time, version or hash spells this by chance.
const ERASED: i64 = 918273645546372819;

/// Every key whose name or value holds the text.
const FIND_IN_REDIS: &str = r#"
    local found, reads = {}, {
        string = {'GET'}, hash = {'HGETALL'}, set = {'SMEMBERS'},
        zset = {'ZRANGE', 0, -1}, stream = {'XRANGE', '-', '+'},
    }
    for _, key in ipairs(redis.call('KEYS', '*')) do
        local read = reads[redis.call('TYPE', key).ok]
        local value = cmsgpack.pack(redis.call(read[1], key, unpack(read, 2)))
        if string.find(key .. value, ARGV[1], 1, true) then
            found[#found + 1] = key
        end
    end
    return found"#;

/// The tables and the kinds of key that name the user.
pub async fn traces(likes: &Installation, redis: &Redis, user: i64) -> Vec<String> {
    let tables = sqlx::query_scalar("SELECT tablename::text FROM pg_tables WHERE schemaname = $1");
    let tables: Vec<String> = tables
        .bind(&likes.namespace)
        .fetch_all(&likes.database)
        .await
        .unwrap();
    let mut traces = Vec::new();
    for table in tables {
        if rows(likes, &table, &format!("{table}::text LIKE '%{user}%'")).await > 0 {
            traces.push(table);
        }
    }
    let keys: Vec<String> = redis
        .command(&["EVAL", FIND_IN_REDIS, "0", &user.to_string()])
        .await
        .unwrap();
    traces.extend(
        keys.iter()
            .map(|key| key.split(':').nth(3).unwrap().to_owned()),
    );
    traces
}

#[tokio::test]
async fn a_user_with_likes_still_in_the_queue_is_erased_from_every_count_row_and_key() {
    let redis = Redis::start().await.unwrap();
    let mut likes = with_all(on_redis(redis.url()).setting(SHORT_MARGIN))
        .partitions(3)
        .apis(2)
        .start()
        .await;
    let (api, subscriber, name) = (likes.api(0), likes.subscribe("#").await, ERASED.to_string());
    let follow = async |active, item: i64, user: i64| {
        api.write(toggle("user.follow", item, user, active))
            .await
            .ok()
    };
    like_all(&api, 1..4, 7..9).await;
    like_all(&api, 1..3, ERASED..ERASED + 1).await;
    set(&api, 4, "like", &name, false).await.ok();
    set(&api, 4, "favourite", &name, true).await.ok();
    tally(&api, 1, "view", Some(ERASED), Some("a")).await.ok();
    for (item, user) in [(7, ERASED), (ERASED, 7), (ERASED, 8), (ERASED, 9), (8, 7)] {
        follow(true, item, user).await;
    }
    follow(false, ERASED, 8).await;
    run(&api, json!({ "type": "suspend_users", "users": [9, name] })).await;
    run(&api, json!({ "type": "restore_users", "users": [name] })).await;
    let before = traces(&likes, &redis, ERASED).await;
    for place in [
        "edges",
        "touches",
        "counts",
        "tally_keys",
        "suspended_edges",
        "outbox",
        "items",
        "post.like",
        "post.view",
        "user.follow",
    ] {
        assert!(
            before.iter().any(|trace| trace == place),
            "no {place} in {before:?}"
        );
    }

    likes.consumers[0].stop().await;
    set(&api, 3, "like", &name, true).await.ok();
    let job = start(
        &likes.api(1),
        json!({ "type": "erase_users", "users": [name] }),
    )
    .await;
    let barred = || async { api.like("post", 3, ERASED).await.status };
    eventually_eq(409, barred).await;
    likes.start().await;
    done(&api, &job).await;

    assert_eq!(traces(&likes, &redis, ERASED).await, [""; 0]);
    assert_eq!(
        likes.number("SELECT sum(like_count) FROM posts").await,
        Some(6)
    );
    assert_eq!(rows(&likes, "edges", "true").await, 6 + 1);
    let follows = || async { json!(subscriber.counts("user.follow")) };
    eventually_eq(json!({ "7": 0, "8": 1, &name: 0 }), follows).await;
    let erased = subscriber
        .changes("post.like")
        .into_iter()
        .filter(|c| c["origin"] == "erase");
    assert_eq!(erased.count(), 3);
    // A view is a number, and stays. The id is free to be used again.
    assert_eq!(
        tally(&api, 1, "view", Some(ERASED), None).await.ok()["count"],
        2
    );
    assert_eq!(
        api.like("post", 1, ERASED).await.ok(),
        written(true, true, 3)
    );
}

#[tokio::test]
async fn what_arrives_late_in_an_erasure_is_refused_and_does_not_name_the_user() {
    let redis = Redis::start().await.unwrap();
    let likes = with_all(on_redis(redis.url()).setting(SHORT_MARGIN))
        .start()
        .await;
    let api = likes.api(0);
    api.like("post", 1, ERASED).await.ok();
    api.settle().await;
    // A row that cannot be written holds the erasure up, after its sweep.
    let mut held = likes.database.begin().await.unwrap();
    let lock = sqlx::query("SELECT FROM posts WHERE id = 1 FOR UPDATE");
    lock.execute(&mut *held).await.unwrap();
    let job = start(
        &api,
        json!({ "type": "erase_users", "users": [ERASED.to_string()] }),
    )
    .await;
    eventually_eq(1, || rows(&likes, "jobs", "stage = 'drain'")).await;

    let writes = [
        toggle("post.like", 1, ERASED, true),
        toggle("post.like", 1, 8, true),
        toggle("user.follow", ERASED, 8, true),
        toggle("post.like", ERASED + 1, 8, true),
    ];
    for wipe in [false, true] {
        if wipe {
            redis.command::<()>(&["FLUSHALL"]).await.unwrap();
        }
        let fields = || async {
            let reply = api.batch(&writes).await.body;
            let result = |place: usize| &reply["results"][place];
            json!([0, 1, 2, 3].map(|n| [&result(n)["error"]["field"], &result(n)["count"]]))
        };
        let expected = json!([
            ["writes[0].user", null],
            [null, 1],
            ["writes[2].item", null],
            [null, 1]
        ]);
        eventually_eq(expected, fields).await;
    }
    drop(held);
    done(&api, &job).await;
    assert_eq!(traces(&likes, &redis, ERASED).await, [""; 0]);
    let follow = api.write(toggle("user.follow", ERASED, 8, true)).await;
    assert_eq!(follow.ok(), written(true, true, 1));
}

#[tokio::test]
async fn an_erasure_outlasts_a_kill_halfway() {
    const POSTS: i64 = 16_000;
    let mut likes = Installation::shared()
        .setting(SHORT_MARGIN)
        .kinds("[kinds.post.actions.like]")
        .start()
        .await;
    let api = likes.api(0);
    like_all(&api, 0..POSTS, 7..8).await;
    like_all(&api, 0..10, 8..9).await;
    api.settle().await;
    let job = start(&api, json!({ "type": "erase_users", "users": [7] })).await;
    eventually("a start", || async {
        (rows(&likes, "edges", "true").await < POSTS).then_some(())
    })
    .await;
    likes.apis[0].kill().await;
    assert_eq!(rows(&likes, "jobs", "state = 'running'").await, 1);
    likes.start().await;
    done(&api, &job).await;
    assert_eq!(
        (
            rows(&likes, "edges", "true").await,
            rows(&likes, "counts", "count <> 0").await
        ),
        (10, 10)
    );
}

#[tokio::test]
async fn an_erased_item_has_no_edge_total_or_memory_and_its_row_may_be_gone() {
    let likes = with_all(Installation::shared()).partitions(2).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    like_all(&api, 1..2, 0..6000).await;
    like_all(&api, 2..3, 0..2).await;
    set(&api, 1, "favourite", "7", false).await.ok();
    for id in [1, 2] {
        tally(&api, id, "view", Some(7), None).await.ok();
    }
    api.settle().await;
    likes.sql("DELETE FROM posts WHERE id = 1").await;
    let job = run(
        &api,
        json!({ "type": "erase_items", "kind": "post", "items": [1, "001", 3] }),
    )
    .await;
    assert_eq!(job["changed"], 6001);
    for table in ["edges", "touches", "tally_keys"] {
        assert_eq!(rows(&likes, table, "item = '1'").await, 0, "{table}");
    }
    let counts = post(&api, 1, 7).await["counts"].take();
    assert!(
        counts.as_object().unwrap().values().all(|count| count == 0),
        "{counts}"
    );
    let kept = post(&api, 2, 7).await["counts"].take();
    assert_eq!((&kept["like"], &kept["view"]), (&json!(2), &json!(1)));
    api.settle().await;
    assert_eq!(api.status().await["problems"], json!([]));
    eventually_eq(json!({ "1": 0, "2": 1 }), || async {
        json!(subscriber.counts("post.view"))
    })
    .await;
    let reset = subscriber
        .changes("post.view")
        .into_iter()
        .find(|c| c["origin"] == "erase")
        .unwrap();
    assert_eq!(
        json!([reset["user"], reset["active"], reset["count"]]),
        json!([null, false, 0])
    );
}

#[tokio::test]
async fn an_erasure_finds_its_users_among_many_viewers() {
    let redis = Redis::start().await.unwrap();
    let likes = with_all(on_redis(redis.url()).setting(SHORT_MARGIN))
        .start()
        .await;
    let (api, ledger) = (likes.api(0), &likes.namespace);
    // More keys than one step scans, before and after those of the users.
    likes.sql(&format!(
        "INSERT INTO {ledger}.tally_keys SELECT {ledger}.tally_horizon() + 600000 + n * 5, id, n / 100, n \
         FROM {ledger}.actions, generate_series(10000, 310000) AS n WHERE name = 'post.view'"
    )).await;
    for user in [ERASED, 7] {
        tally(&api, 1, "view", Some(user), None).await.ok();
    }
    let job = start(
        &api,
        json!({ "type": "erase_users", "users": [ERASED.to_string(), "10000", "310000"] }),
    )
    .await;
    done(&api, &job).await;
    assert_eq!(traces(&likes, &redis, ERASED).await, [""; 0]);
    assert_eq!(rows(&likes, "tally_keys", "true").await, 300_001 - 2 + 1);
}

#[tokio::test]
async fn a_set_too_large_for_redis_is_erased_from_and_erased() {
    // Redis's own histograms, one for each command, would take most of this memory.
    let settings = ["--maxmemory", "2500kb", "--latency-tracking", "no"];
    let redis = Redis::start_with(&settings).await.unwrap();
    let likes = on_redis(redis.url()).setting(SHORT_MARGIN).start().await;
    let api = likes.api(0);
    stock(&likes, 1..=1, 33_000).await;
    api.like("post", 1, ERASED).await.ok();
    run(
        &api,
        json!({ "type": "erase_users", "users": [7, ERASED.to_string()] }),
    )
    .await;
    assert_eq!(traces(&likes, &redis, ERASED).await, [""; 0]);
    assert_eq!(likes.post_count(1).await, Some(32_999));
    run(
        &api,
        json!({ "type": "erase_items", "kind": "post", "items": [1] }),
    )
    .await;
    assert_eq!(api.state("post", 1, 8).await.ok(), state(false, 0));
}

#[tokio::test]
async fn a_tally_too_large_for_redis_fails_the_job_once_all_else_is_done() {
    let redis = Redis::start_with(&["--maxmemory", "4mb"]).await.unwrap();
    let likes = with_all(on_redis(redis.url()).setting(SHORT_MARGIN))
        .start()
        .await;
    let api = likes.api(0);
    stock_tally(&likes, "post.view", 1, 40_000).await;
    for user in [7, ERASED] {
        api.like("post", 2, user).await.ok();
        tally(&api, 2, "view", Some(user), None).await.ok();
    }
    let request = json!({ "type": "erase_users", "users": [7, ERASED.to_string()] });
    let id = start(&api, request.clone()).await;
    let state = || async { api.job(&id).await.ok()["state"].take() };
    eventually_eq(json!("failed"), state).await;
    let job = api.job(&id).await.ok();
    assert!(
        job["problem"].as_str().unwrap().contains("raise maxmemory"),
        "{job}"
    );
    assert_eq!(traces(&likes, &redis, ERASED).await, [""; 0]);
    assert_eq!(rows(&likes, "edges", "true").await, 0);
    assert_eq!(rows(&likes, "tally_keys", "key = '7'").await, 1);

    let raise = ["CONFIG", "SET", "maxmemory", "0"];
    redis.command::<()>(&raise).await.unwrap();
    let view = || async { tally(&api, 1, "view", Some(8), None).await.status };
    eventually_eq(200, view).await;
    run(&api, request).await;
    assert_eq!(rows(&likes, "tally_keys", "key = '7'").await, 0);
}
