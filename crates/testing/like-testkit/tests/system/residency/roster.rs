//! An item that has never had a count needs no ledger, and no other is ever taken for one.

use like_testkit::{Api, Installation, Proxy, Redis, Stores, eventually_eq};
use serde_json::json;

use super::stock;
use crate::crowd::answered;
use crate::likectl::likectl;
use crate::outages::on_redis;
use crate::status::{refused, shows};
use crate::toggles::{state, written};

const KINDS: &str = "[kinds.post]\nactions = { like = {}, view = { type = 'tally' } }";

/// Waits until this many partitions have a whole roster.
async fn rosters(redis: &Redis, partitions: i64) {
    let count = "local whole = 0 \
        for _, key in ipairs(redis.call('KEYS', '*:roster')) do \
          whole = whole + redis.call('GETBIT', key, 0) end \
        return whole";
    let whole = || async { redis.command(&["EVAL", count, "0"]).await.unwrap() };
    eventually_eq::<i64, _>(partitions, whole).await;
}

async fn all_evicted(api: &Api) {
    let evicted = json!({ "/settled": true, "/partitions/0/resident_items": 0 });
    shows(api, evicted).await;
}

#[tokio::test]
async fn without_postgres_new_items_go_on_and_all_that_the_ledger_has_get_503() {
    // More than one page of the ledger's items.
    const POSTS: u64 = 10_500;
    let redis = Redis::start().await.unwrap();
    let mut postgres = Proxy::to(&Stores::shared().database_url).await.unwrap();
    let stores = Stores {
        redis_url: redis.url(),
        database_url: postgres.url(),
        ..Stores::shared()
    };
    let setup = Installation::on(stores).setting("partitions = 3");
    let likes = setup.kinds(KINDS).start().await;
    let api = likes.api(0);
    stock(&likes, 1..=POSTS, 1).await;
    rosters(&redis, 3).await;

    postgres.cut().await;
    shows(&api, json!({ "/stores/postgres/state": "away" })).await;
    assert_eq!(api.state("post", 0, 7).await.ok(), state(false, 0));
    assert_eq!(api.like("post", 0, 7).await.ok(), written(true, true, 1));
    assert_eq!(
        api.post("/v1/items/post/0/view", &json!({})).await.ok()["count"],
        1
    );
    // Post 9999 is the last of each action in the ledger's order.
    for post in (1..=POSTS).step_by(500).chain([9999]) {
        refused(api.like("post", post, 7).await, "Postgres is away");
        let views = format!("/v1/items/post?ids={post}&actions=view");
        refused(api.get(&views).await, "Postgres is away");
    }

    postgres.restore().await.unwrap();
    assert_eq!(answered(|| api.like("post", 9999, 7)).await["count"], 2);
}

#[tokio::test]
async fn an_item_first_liked_before_during_or_after_the_making_of_a_roster_is_on_it() {
    let redis = Redis::start().await.unwrap();
    let link = Proxy::to(&redis.url()).await.unwrap();
    let setup = on_redis(link.url()).setting("idle_after = '1s'");
    let likes = setup.kinds(KINDS).start().await;
    let api = likes.api(0);
    rosters(&redis, 1).await;
    api.like("post", 1, 7).await.ok();

    let finish = link.hold_at(":staging:0\r\n");
    likes.drop_rosters().await;
    finish.reached().await;
    api.like("post", 2, 7).await.ok();
    drop(finish);
    rosters(&redis, 1).await;
    api.like("post", 3, 7).await.ok();
    api.post("/v1/items/post/3/view", &json!({})).await.ok();

    all_evicted(&api).await;
    for post in 1..=3 {
        assert_eq!(
            api.like("post", post, 7).await.ok(),
            written(true, false, 1)
        );
    }
    let view = api.post("/v1/items/post/3/view", &json!({})).await;
    assert_eq!(view.ok()["count"], 2);
}

#[tokio::test]
async fn a_roster_that_is_dropped_while_it_is_made_is_begun_again() {
    let redis = Redis::start().await.unwrap();
    let link = Proxy::to(&redis.url()).await.unwrap();
    let likes = on_redis(link.url()).start().await;
    rosters(&redis, 1).await;

    let finish = link.hold_at(":staging:0\r\n");
    likes.drop_rosters().await;
    finish.reached().await;
    stock(&likes, 1..=1, 3).await;
    drop(finish);
    rosters(&redis, 1).await;
    assert_eq!(likes.api(0).state("post", 1, 3).await.ok(), state(true, 3));
}

#[tokio::test]
async fn a_repair_takes_in_items_that_were_put_into_the_ledger_by_hand() {
    let redis = Redis::start().await.unwrap();
    let likes = on_redis(redis.url()).start().await;
    let (api, ledger) = (likes.api(0), &likes.namespace);
    rosters(&redis, 1).await;
    assert_eq!(api.state("post", 1, 7).await.ok(), state(false, 0));

    let by_hand = format!(
        "INSERT INTO {ledger}.edges SELECT now(), id, '1', '7' FROM {ledger}.actions; \
         INSERT INTO {ledger}.counts SELECT 1, 0, id, '1' FROM {ledger}.actions"
    );
    likes.sql(&by_hand).await;
    likectl(&likes, "repair").await.exits(0);
    assert_eq!(api.state("post", 1, 7).await.ok(), state(true, 1));
}
