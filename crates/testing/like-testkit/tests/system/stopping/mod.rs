//! Stopping, and the drain after SIGTERM.

mod in_flight;
mod rolling;

use like_testkit::{Api, Installation, Reply, Stores, eventually_eq};
use reqwest::Method;
use serde_json::json;

use crate::jobs;
use crate::status::shows;
use crate::toggles::{state, written};

/// A drain that lasts until the test interrupts it, so that nothing here depends on speed.
const ENDLESS: &str = "1h";

/// As a raw request, to see whether the reply closes its connection.
async fn like(api: &Api, post: i64, user: u64) -> Reply {
    let path = format!("/v1/items/post/{post}/like/{user}");
    api.send(Method::PUT, &path).await
}

async fn one_instance_that_drains() -> Installation {
    let mut likes = Installation::shared()
        .setting(jobs::SHORT_MARGIN)
        .prepare()
        .await;
    likes.apis[0].env("LIKES_DRAIN", ENDLESS);
    likes.start().await;
    likes
}

#[tokio::test]
async fn a_draining_api_is_unready_but_serves_and_closes_each_connection() {
    let mut likes = one_instance_that_drains().await;
    let api = likes.api(0);
    assert_eq!(like(&api, 1, 7).await.header("connection"), None);

    likes.apis[0].terminate();
    eventually_eq(503, || async { api.get("/readyz").await.status }).await;
    assert!(api.is_ok("/healthz").await);
    // With no other instance to take the lease, it goes on relaying.
    let reply = like(&api, 1, 8).await;
    assert_eq!(reply.header("connection"), Some("close"));
    assert_eq!(reply.ok(), written(true, true, 2));
    assert!(likes.apis[0].interrupt().await.success());
}

#[tokio::test]
async fn a_drain_ends_by_itself_and_ctrl_c_skips_it() {
    let mut likes = one_instance_that_drains().await;
    let api = &mut likes.apis[0];
    assert!(api.interrupt().await.success());
    api.env("LIKES_DRAIN", "100ms").start().await;
    assert!(api.stop().await.success());
}

#[tokio::test]
async fn a_draining_api_hands_over_its_relays_and_its_jobs() {
    let mut likes = one_instance_that_drains().await;
    let leaving = likes.api(0);
    leaving.like("post", 1, 7).await.ok();
    // Without a consumer the job cannot end.
    assert!(likes.consumers[0].stop().await.success());
    let job = jobs::start(&leaving, json!({ "type": "erase_users", "users": [7] })).await;
    let holders = format!(
        "SELECT count(*) FROM {}.jobs_lease WHERE holder <> ''",
        likes.namespace
    );
    eventually_eq(Some(1), || likes.number(&holders)).await;

    likes.apis[0].terminate();
    eventually_eq(Some(0), || likes.number(&holders)).await;
    likes.consumers[0].spawn();
    likes.add_api(&Stores::shared()).spawn().ready().await;
    shows(&likes.api(1), json!({ "/partitions/0/relayed_here": true })).await;
    shows(&leaving, json!({ "/partitions/0/relayed_here": false })).await;
    jobs::done(&leaving, &job).await;
    assert_eq!(leaving.state("post", 1, 7).await.ok(), state(false, 0));
}
