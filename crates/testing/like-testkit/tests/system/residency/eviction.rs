//! What leaves Redis, and when.

use futures_util::{StreamExt, stream};
use like_testkit::{Redis, eventually, eventually_eq};
use serde_json::{Value, json};

use super::{keys, stock};
use crate::crowd::answered;
use crate::outages::on_redis;
use crate::status::{epoch, refused, reports, shows};
use crate::toggles::{state, write, written};

const NO_COLUMN: &str = "[kinds.post.actions.like]";

#[tokio::test]
async fn an_idle_item_goes_but_never_before_the_ledger_has_its_last_write() {
    let redis = Redis::start().await.unwrap();
    let setup = on_redis(redis.url()).setting(r#"idle_after = "1s""#);
    let mut likes = setup.start().await;
    let api = likes.api(0);
    stock(&likes, 2..=2, 1).await;
    api.settle().await;
    likes.consumers[0].stop().await;

    // Post 1 is idle for longer than post 2, which goes.
    api.like("post", 1, 7).await.ok();
    assert_eq!(api.state("post", 2, 1).await.ok(), state(true, 1));
    shows(&api, json!({ "/partitions/0/resident_items": 1 })).await;
    assert_eq!(
        keys(&redis, "*:post.like:*").await,
        keys(&redis, "*:post.like:1").await
    );
    assert_eq!(api.state("post", 1, 7).await.ok(), state(true, 1));

    likes.start().await;
    let empty = json!({ "/partitions/0/resident_items": 0, "/partitions/0/crowded": false });
    shows(&api, empty).await;
    assert_eq!(keys(&redis, "*:post.like:*").await, [""; 0]);
    assert_eq!(api.state("post", 1, 7).await.ok(), state(true, 1));
    assert_eq!(api.like("post", 2, 8).await.ok(), written(true, true, 2));
}

#[tokio::test]
async fn items_that_do_not_fit_are_answered_rightly_and_status_says_crowded() {
    const POSTS: u64 = 120;
    const LIKERS: u64 = 1500;
    let redis = Redis::start_with(&["--maxmemory", "5mb"]).await.unwrap();
    let likes = on_redis(redis.url()).kinds(NO_COLUMN).start().await;
    let api = likes.api(0);
    stock(&likes, 1..=POSTS, LIKERS).await;

    let api = &api;
    for count in [LIKERS + 1, LIKERS + 2] {
        let visit = async |post| {
            let like = answered(|| api.like("post", post, count)).await;
            assert_eq!(like["count"], count, "post {post}");
        };
        stream::iter(1..=POSTS).for_each_concurrent(4, visit).await;
    }
    let posts: Vec<u64> = (1..=POSTS).collect();
    let item = |post: &u64| json!({ "id": post.to_string(), "counts": { "like": LIKERS + 2 }, "active": { "like": true } });
    let page = answered(|| api.feed("post", &posts, LIKERS + 2)).await;
    assert_eq!(page["items"], posts.iter().map(item).collect::<Value>());
    shows(
        api,
        json!({ "/settled": true, "/partitions/0/crowded": true }),
    )
    .await;
    reports(api, "Raise Redis's maxmemory").await;
    let mut whole = 0;
    for set in keys(&redis, "*:post.like:*").await {
        whole += u64::from(redis.command::<u64>(&["SCARD", &set]).await.unwrap() >= LIKERS);
    }
    assert!(whole < POSTS);
}

#[tokio::test]
async fn at_maxmemory_writes_get_503_until_the_ledger_lets_items_and_the_outbox_go() {
    let redis = Redis::start_with(&["--maxmemory", "4mb"]).await.unwrap();
    let mut likes = on_redis(redis.url()).kinds(NO_COLUMN).start().await;
    let api = likes.api(0);
    likes.consumers[0].stop().await;
    let like_page = async |page: u64| -> Vec<Value> {
        let posts = 200 * page..200 * (page + 1);
        let writes: Vec<_> = posts.map(|post| write("post", post, 7, true)).collect();
        let reply = answered(|| api.batch(&writes)).await;
        reply["results"].as_array().unwrap().clone()
    };
    let is_liked = |result: &Value| result["count"] == 1;

    let mut page = 0;
    let refusal = loop {
        match like_page(page)
            .await
            .into_iter()
            .find(|result| !is_liked(result))
        {
            Some(refusal) => break refusal["error"].to_string(),
            None => page += 1,
        }
        assert!(page < 1000, "Redis never filled up");
    };
    assert!(refusal.contains("memory limit"), "{refusal}");
    reports(&api, "Check that counter-consumer runs").await;
    assert_eq!(api.state("post", 0, 7).await.ok(), state(true, 1));
    assert_eq!(api.state("post", -1, 7).await.ok(), state(false, 0));

    likes.start().await;
    let pages = 2 * page;
    for page in page..pages {
        let taken = || async { like_page(page).await.iter().all(is_liked).then_some(()) };
        eventually("writes to resume", taken).await;
    }
    api.settle().await;
    let edges = format!("SELECT count(*) FROM {}.edges", likes.namespace);
    assert_eq!(likes.number(&edges).await, Some(200 * pages.cast_signed()));
}

#[tokio::test]
async fn status_says_so_when_others_keys_fill_redis() {
    let redis = Redis::start_with(&["--maxmemory", "8mb"]).await.unwrap();
    let likes = on_redis(redis.url()).start().await;
    let api = likes.api(0);
    let fill = ["SETRANGE", "neighbour", "8000000", "x"];
    redis.command::<()>(&fill).await.unwrap();

    refused(api.like("post", 1, 7).await, "memory limit");
    assert_eq!(api.state("post", 1, 7).await.ok(), state(false, 0));
    reports(&api, "other keys").await;

    redis.command::<()>(&["DEL", "neighbour"]).await.unwrap();
    assert_eq!(api.like("post", 1, 7).await.ok(), written(true, true, 1));
    shows(&api, json!({ "/settled": true, "/problems": [] })).await;
}

#[tokio::test]
async fn the_keys_of_an_old_epoch_are_swept() {
    let mut redis = Redis::start().await.unwrap();
    let likes = on_redis(redis.url()).kinds(NO_COLUMN).start().await;
    let api = likes.api(0);
    stock(&likes, 1..=1, 3000).await;
    for first in [1, 1001, 2001] {
        let posts = first..first + 1000;
        let writes: Vec<_> = posts.map(|post| write("post", post, 0, true)).collect();
        api.batch(&writes).await.ok();
    }
    let old = format!("*:{}:*", epoch(&api).await);
    assert!(keys(&redis, &old).await.len() > 3000);

    redis.command::<()>(&["SAVE"]).await.unwrap();
    redis.kill().await.unwrap();
    redis.start_again().await.unwrap();
    assert_eq!(
        answered(|| api.state("post", 1, 0)).await,
        state(true, 3001)
    );
    eventually_eq(0, || async { keys(&redis, &old).await.len() }).await;
    eventually_eq(0, || async { keys(&redis, "*:retired").await.len() }).await;
}
