//! Erasing, suspending and restoring.

mod commands;
mod erase;
mod requests;
mod suspend;

use like_testkit::{Api, eventually};
use serde_json::{Value, json};

/// Starts a job and returns its path.
pub async fn start(api: &Api, request: Value) -> String {
    let reply = api.post("/v1/jobs", &request).await;
    assert_eq!(
        (reply.status, &reply.body["state"]),
        (202, &json!("running")),
        "{}",
        reply.text
    );
    format!("/v1/jobs/{}", reply.body["id"].as_str().unwrap())
}

pub async fn done(api: &Api, path: &str) -> Value {
    let ended = || async { Some(api.get(path).await.ok()).filter(|job| job["state"] != "running") };
    let job = eventually("the job's end", ended).await;
    assert_eq!(job["state"], "done", "{job}");
    job
}

pub async fn run(api: &Api, request: Value) -> Value {
    done(api, &start(api, request).await).await
}

/// Has each of these users like each of these posts.
pub async fn like_all(api: &Api, posts: std::ops::Range<i64>, users: std::ops::Range<i64>) {
    let write = |post, user| json!({ "kind": "post", "item": post, "action": "like", "user": user, "active": true });
    let writes = posts.flat_map(|post| users.clone().map(move |user| write(post, user)));
    for writes in writes.collect::<Vec<_>>().chunks(1000) {
        let results = api.batch(writes).await.ok();
        assert!(!results.to_string().contains("error"), "{results}");
    }
}
