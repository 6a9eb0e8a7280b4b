//! How cold items come back.

use like_testkit::{Api, Installation, Postgres, Proxy, Redis, Stores, eventually_eq};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::{keys, stock, stock_tally};
use crate::crowd::answered;
use crate::interactions::tally;
use crate::outages::{on_redis, statistic};
use crate::status::{epoch, refused, shows};
use crate::toggles::{state, written};

const VIEWS: &str = "[kinds.post.actions.view]\ntype = 'tally'\nonce_per = '1h'";

async fn views(api: &Api, post: i64) -> Value {
    let posts = [post];
    answered(|| api.feed("post", &posts, 1)).await["items"][0]["counts"]["view"].take()
}

#[tokio::test]
async fn a_large_tally_loads_in_chunks_and_appears_whole() {
    const VIEWERS: u64 = 25_000;
    let redis = Redis::start().await.unwrap();
    let link = Proxy::to(&redis.url()).await.unwrap();
    let likes = on_redis(link.url()).kinds(VIEWS).start().await;
    let api = likes.api(0);
    let view = async |post, user| answered(|| tally(&api, post, "view", Some(user), None)).await;
    stock_tally(&likes, "post.view", 1, VIEWERS).await;

    let chunk = link.hold_at("\r\n20000\r\n");
    let meanwhile = async {
        chunk.reached().await;
        let staged = keys(&redis, "*:staging:??*").await;
        let size: u64 = redis.command(&["ZCARD", &staged[0]]).await.unwrap();
        assert!((1..VIEWERS).contains(&size), "{size}");
        let named = keys(&redis, "*:post.view:1").await;
        assert_eq!(named.len(), 1, "only the loader's turn");
        assert_eq!(views(&api, 1).await, VIEWERS);
        assert_eq!(view(2, 7).await["count"], 1);
        drop(chunk);
    };
    let (again, ()) = tokio::join!(view(1, 9999), meanwhile);
    assert_eq!(again, json!({ "changed": false, "count": VIEWERS }));
    assert_eq!(view(1, 0).await["count"], VIEWERS + 1);
    assert!(statistic(&redis, "cmdstat_zadd:calls=").await > VIEWERS / 5000);
    eventually_eq(0, || async { keys(&redis, "*:staging:*").await.len() }).await;
}

#[tokio::test]
async fn a_tally_too_large_for_redis_can_be_read_and_its_writes_say_why_they_fail() {
    const VIEWERS: u64 = 40_000;
    let redis = Redis::start_with(&["--maxmemory", "4mb"]).await.unwrap();
    let likes = on_redis(redis.url()).kinds(VIEWS).start().await;
    let api = likes.api(0);
    let view = |post| tally(&api, post, "view", Some(0), None);
    stock_tally(&likes, "post.view", 1, VIEWERS).await;

    refused(view(1).await, "too large");
    assert_eq!(views(&api, 1).await, VIEWERS);
    assert_eq!(view(2).await.ok()["count"], 1);

    let raise = ["CONFIG", "SET", "maxmemory", "64mb"];
    redis.command::<()>(&raise).await.unwrap();
    assert_eq!(answered(|| view(1)).await["count"], VIEWERS + 1);
}

#[tokio::test]
async fn a_load_that_read_the_ledger_before_a_write_and_its_eviction_is_refused() {
    const LIKER: u64 = 424_242;
    let redis = Redis::start().await.unwrap();
    let link = Proxy::to(&redis.url()).await.unwrap();
    let mut likes = on_redis(redis.url())
        .setting(r#"idle_after = "1s""#)
        .start()
        .await;
    let late = Stores {
        redis_url: link.url(),
        ..Stores::shared()
    };
    likes.add_api(&late).spawn().ready().await;
    let (api, late) = (likes.api(0), likes.api(1));
    let evicted = || json!({ "/settled": true, "/partitions/0/resident_items": 0 });
    api.like("post", 1, LIKER).await.ok();
    shows(&api, evicted()).await;

    let load = link.hold_at(LIKER.to_string());
    let read = tokio::spawn(async move { late.state("post", 1, 7).await });
    load.reached().await;
    assert_eq!(
        api.unlike("post", 1, LIKER).await.ok(),
        written(false, true, 0)
    );
    shows(&api, evicted()).await;

    drop(load);
    eventually_eq(1, || statistic(&redis, "errorstat_STALE:count=")).await;
    assert_eq!(api.state("post", 1, LIKER).await.ok(), state(false, 0));
    // It began before the unlike, so either count is right.
    let read = read.await.unwrap();
    assert!(read.status == 503 || [state(false, 0), state(false, 1)].contains(&read.ok()));
}

#[tokio::test]
async fn after_a_wipe_a_crowd_of_requests_makes_few_ledger_queries() {
    const REQUESTS: usize = 200;
    let (redis, postgres) = (Redis::start(), Postgres::start_with(&["log_statement=all"]));
    let (redis, postgres) = tokio::try_join!(redis, postgres).unwrap();
    let stores = Stores {
        redis_url: redis.url(),
        database_url: postgres.url(),
        ..Stores::shared()
    };
    let mut likes = Installation::on(stores).start().await;
    let api = likes.api(0);
    stock(&likes, 1..=400, 10).await;
    let before = epoch(&api).await;
    redis.command::<()>(&["FLUSHALL"]).await.unwrap();
    eventually_eq(true, || async { epoch(&api).await > before }).await;
    answered(|| api.state("post", 0, 1)).await;
    let queries = || postgres.log().matches(".snapshot(").count();
    let earlier = queries();

    // The requests wait in their sockets, so they are a crowd however slowly they were sent.
    likes.apis[0].pause();
    let mut callers = Vec::new();
    for caller in 1..=REQUESTS {
        let line = match caller % 2 {
            0 => format!("PUT /v1/items/post/{caller}/like/11"),
            _ => format!(
                "GET /v1/items/post?ids={caller},{},400&user=1",
                caller + 200
            ),
        };
        let request = format!(
            "{line} HTTP/1.1\r\nhost: likes\r\nconnection: close\r\nauthorization: Bearer {}\r\n\r\n",
            likes.token
        );
        let stream = callers.push_mut(TcpStream::connect(likes.apis[0].address()).await.unwrap());
        stream.write_all(request.as_bytes()).await.unwrap();
    }
    likes.apis[0].resume();

    for mut caller in callers {
        let mut reply = String::new();
        caller.read_to_string(&mut reply).await.unwrap();
        let body: Value = serde_json::from_str(reply.split_once("\r\n\r\n").unwrap().1).unwrap();
        match body["items"].as_array() {
            Some(items) => assert!(
                items.iter().all(|item| item["counts"]["like"] == 10),
                "{body}"
            ),
            None => assert_eq!(body, written(true, true, 11)),
        }
    }
    let made = queries() - earlier;
    println!("{REQUESTS} requests made {made} queries");
    assert!((1..=REQUESTS / 5).contains(&made), "{made} queries");
}
