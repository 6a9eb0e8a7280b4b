//! Starting in any order, and the probes.

use like_testkit::{Installation, eventually_eq};
use serde_json::json;

use crate::outages::Links;
use crate::toggles::written;

#[tokio::test]
async fn both_services_start_before_their_stores_and_work_once_those_are_up() {
    let mut likes = Installation::shared().apis(0).consumers(0).prepare().await;
    let mut links = Links::to(&likes.stores).await;
    for link in links.each() {
        link.cut().await;
    }
    let stores = links.stores();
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

    for link in links.each() {
        link.restore().await.unwrap();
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
    links.redis.cut().await;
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
