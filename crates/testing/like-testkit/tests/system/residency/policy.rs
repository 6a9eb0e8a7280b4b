//! A Redis that may drop our keys is not used.

use like_testkit::{Redis, eventually_eq};
use serde_json::json;

use crate::crowd::Crowd;
use crate::outages::{on_redis, statistic};
use crate::status::{epoch, logs, refused, reports, shows};

const ADVICE: &str = "set it to noeviction or a volatile-* policy";

#[tokio::test]
async fn an_allkeys_policy_is_refused_even_where_config_is_hidden() {
    let args = [
        "--maxmemory-policy",
        "allkeys-lru",
        "--rename-command",
        "CONFIG",
        "",
    ];
    let redis = Redis::start_with(&args).await.unwrap();
    assert!(
        redis
            .command::<()>(&["CONFIG", "GET", "port"])
            .await
            .is_err()
    );
    let mut likes = on_redis(redis.url()).prepare().await;
    likes.consumers[0].start().await;
    likes.apis[0].start().await;
    let api = likes.api(0);

    logs(&likes.apis[0], &["allkeys-lru", ADVICE]).await;
    reports(&api, ADVICE).await;
    refused(api.like("post", 1, 7).await, "cannot be used");
    assert_eq!(api.get("/readyz").await.status, 503);
}

#[tokio::test]
async fn an_allkeys_policy_set_at_run_time_ends_the_epoch_until_it_is_undone() {
    let redis = Redis::start().await.unwrap();
    let likes = on_redis(redis.url()).start().await;
    let api = likes.api(0);
    let (crowd, before) = (Crowd::on(&likes).await, epoch(&api).await);
    let set = async |policy| {
        let words = ["CONFIG", "SET", "maxmemory-policy", policy];
        redis.command::<()>(&words).await.unwrap();
    };

    set("allkeys-random").await;
    reports(&api, "allkeys-random").await;
    shows(&api, json!({ "/healthy": false })).await;
    api.state("post", 1, 1).await.problem(503);

    set("noeviction").await;
    crowd.finish(&likes).await;
    assert!(epoch(&api).await > before);
}

#[tokio::test]
async fn a_volatile_policy_is_fine_even_while_redis_evicts() {
    let args = [
        "--maxmemory",
        "6mb",
        "--maxmemory-policy",
        "volatile-random",
    ];
    let redis = Redis::start_with(&args).await.unwrap();
    let likes = on_redis(redis.url()).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    let (crowd, before) = (Crowd::on(&likes).await, epoch(&api).await);

    // A neighbour's cache, which grows until Redis drops keys that expire.
    let page = "x".repeat(100_000);
    eventually_eq(true, || async {
        let key = format!("cache:{}", rand::random::<u64>());
        let set = ["SET", &key, &page, "EX", "600"];
        redis.command::<()>(&set).await.unwrap();
        statistic(&redis, "evicted_keys:").await > 50
    })
    .await;

    crowd.finish(&likes).await.reaches(&subscriber).await;
    assert_eq!(epoch(&api).await, before);
}
