//! Erasing, suspending and restoring.

mod commands;
pub mod erase;
mod requests;
mod rollouts;
mod suspend;

use like_testkit::{Api, eventually, toggle};
use serde_json::Value;

/// The setting for a test that erases users, which takes as long as the margin.
pub const SHORT_MARGIN: &str = r#"failover_margin = "2s""#;

/// Starts a job and returns its id. The request may give ids as numbers.
pub async fn start(api: &Api, mut request: Value) -> String {
    let lists = request.as_object_mut().unwrap().values_mut();
    let ids = lists.filter_map(Value::as_array_mut).flatten();
    for id in ids.filter(|id| id.is_number()) {
        *id = id.to_string().into();
    }
    let request = serde_json::from_value(request).unwrap();
    let job = api.client().start_job(&request).await.unwrap();
    assert_eq!(job.state, like_wire::JobState::Running, "{job:?}");
    job.id
}

pub async fn done(api: &Api, id: &str) -> Value {
    let ended = || async { Some(api.job(id).await.ok()).filter(|job| job["state"] != "running") };
    let job = eventually("the job's end", ended).await;
    assert_eq!(job["state"], "done", "{job}");
    job
}

pub async fn run(api: &Api, request: Value) -> Value {
    done(api, &start(api, request).await).await
}

/// Has each of these users like each of these posts.
pub async fn like_all(api: &Api, posts: std::ops::Range<i64>, users: std::ops::Range<i64>) {
    let like = |post, user| toggle("post.like", post, user, true);
    let writes = posts.flat_map(|post| users.clone().map(move |user| like(post, user)));
    api.write_all(writes).await;
}
