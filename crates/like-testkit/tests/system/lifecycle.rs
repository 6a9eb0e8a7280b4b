//! Starting in any order, the probes, and stopping without dropping anything.

use futures_util::future::join_all;
use like_client::{Edge, Error};
use like_testkit::{Api, Installation, Proxy, Stores, eventually, eventually_eq};
use serde_json::json;

use crate::toggles::{state, written};

#[tokio::test]
async fn both_services_start_before_their_stores_and_work_once_those_are_up() {
    let mut likes = Installation::shared().apis(0).consumers(0).prepare().await;
    let mut proxies = Vec::new();
    for url in [
        &likes.stores.redis_url,
        &likes.stores.amqp_url,
        &likes.stores.database_url,
    ] {
        let mut proxy = Proxy::to(url).await.unwrap();
        proxy.cut().await;
        proxies.push(proxy);
    }
    let stores = Stores {
        redis_url: proxies[0].url(),
        amqp_url: proxies[1].url(),
        database_url: proxies[2].url(),
    };
    likes.add_api(&stores).start().await;
    likes.add_consumer(&stores).start().await;
    let api = likes.api(0);

    for service in likes.services() {
        assert_eq!(service.api().get("/readyz").await.status, 503);
    }
    api.like("post", 1, 7).await.problem(503);
    api.state("post", 1, 7).await.problem(503);
    let status = api.status().await;
    assert_eq!(
        (&status["healthy"], &status["settled"]),
        (&json!(false), &json!(false))
    );

    for proxy in &mut proxies {
        proxy.restore().await.unwrap();
    }
    for service in likes.services() {
        service.ready().await;
    }
    assert_eq!(api.like("post", 1, 7).await.ok(), written(true, true, 1));
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(1));
    eventually_eq(json!(true), || async {
        api.status().await["healthy"].take()
    })
    .await;

    // Once ready, it stays so: an outage shows as 503, and not as an instance out of rotation.
    proxies[0].cut().await;
    api.like("post", 1, 8).await.problem(503);
    assert!(api.is_ok("/readyz").await);

    // The status from before any store had been reached.
    for store in ["redis", "rabbitmq", "postgres"] {
        assert_eq!(status["stores"][store]["state"], "away", "{status}");
    }
}

#[tokio::test]
async fn the_api_may_start_first_and_is_ready_only_once_it_can_take_a_write() {
    let mut likes = Installation::shared().prepare().await;
    let api = likes.api(0);
    likes.apis[0].start().await;
    api.like("post", 1, 7).await.problem(503);
    assert_eq!(api.get("/readyz").await.status, 503);

    likes.start().await;
    assert_eq!(api.like("post", 1, 7).await.ok(), written(true, true, 1));
}

#[tokio::test]
async fn the_consumer_may_start_first_and_serves_only_its_probes() {
    let mut likes = Installation::shared().prepare().await;
    likes.consumers[0].spawn().ready().await;
    let consumer = likes.consumers[0].api();
    assert!(consumer.is_ok("/healthz").await);
    assert_eq!(consumer.get("/v1/status").await.status, 404);

    likes.start().await;
    assert_eq!(
        likes.api(0).like("post", 1, 7).await.ok(),
        written(true, true, 1)
    );
}

#[tokio::test]
async fn status_is_unsettled_while_the_ledger_lacks_a_write() {
    let mut likes = Installation::shared().start().await;
    let api = likes.api(0);
    let progress = async || {
        let status = api.status().await;
        json!([status["settled"], status["accepted"], status["applied"]])
    };
    api.settle().await;
    assert!(likes.consumers[0].stop().await.success());

    api.like("post", 1, 7).await.ok();
    assert_eq!(progress().await, json!([false, 1, 0]));

    likes.start().await;
    eventually_eq(json!([true, 1, 1]), progress).await;
    assert_eq!(likes.post_count(1).await, Some(1));
    for sink in ["post.like.column", "post.like.count"] {
        let sink = api.sink(sink).await;
        assert_eq!(
            (&sink["state"], &sink["pending"]),
            (&json!("ok"), &json!(0))
        );
    }
}

#[tokio::test]
async fn a_stopping_api_answers_the_writes_that_wait_for_the_broker() {
    const WRITES: u64 = 20;
    let mut likes = Installation::shared().apis(0).prepare().await;
    let mut broker = Proxy::to(&likes.stores.amqp_url).await.unwrap();
    likes.add_api(&Stores {
        amqp_url: broker.url(),
        ..likes.stores.clone()
    });
    likes.start().await;
    let api = likes.api(0);

    broker.silence();
    let writes = join_all((1..=WRITES).map(|user| api.like("post", 1, user)));
    let stop = async {
        eventually_eq(state(true, WRITES), || async {
            api.state("post", 1, 1).await.ok()
        })
        .await;
        likes.apis[0].terminate();
        eventually_eq(false, || api.is_ok("/readyz")).await;
        broker.restore().await.unwrap();
        likes.apis[0].exit().await
    };
    let (replies, exit) = tokio::join!(writes, stop);

    assert!(exit.success(), "{exit}");
    for reply in replies {
        assert_eq!(reply.ok()["changed"], true);
    }
    // No like-api is left to relay them, so they were with the broker before it ended.
    eventually_eq(Some(WRITES.cast_signed()), || likes.post_count(1)).await;
}

/// Likes a post as one new user after another, until the instance goes. Returns how many it took.
async fn like_until_refused(api: &Api, post: i64) -> i64 {
    for user in 0.. {
        match api
            .client()
            .toggle(&Edge::new("post", post, "like", user), true)
            .await
        {
            Ok(written) => assert_eq!(written.count, user + 1),
            Err(Error::Problem { problem, .. }) if problem.status == 503 => return user,
            Err(Error::Transport(_)) => return user,
            Err(error) => panic!("{error:?}"),
        }
    }
    unreachable!()
}

#[tokio::test]
async fn services_that_stop_under_load_count_exactly_what_was_acknowledged() {
    let mut likes = Installation::shared().partitions(4).start().await;
    let api = likes.api(0);

    let load = join_all((1..=32).map(|post| like_until_refused(&api, post)));
    let stop = async {
        eventually("the load to reach every post", || async {
            let least = likes
                .number("SELECT min(like_count) FROM posts WHERE id <= 32")
                .await;
            (least >= Some(5)).then_some(())
        })
        .await;
        assert!(likes.consumers[0].stop().await.success());
        likes.stop().await;
    };
    let (acknowledged, ()) = tokio::join!(load, stop);

    likes.start().await;
    api.settle().await;
    for (post, count) in (1..).zip(acknowledged) {
        assert_eq!(likes.post_count(post).await, Some(count), "post {post}");
    }
}
