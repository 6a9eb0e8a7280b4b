//! Damage done by hand to Redis and the ledger, and where a report finds it.

use like_core::ActionName;
use like_testkit::{Installation, Redis};
use serde_json::Value;

/// Runs a command on a post's set, wherever it is resident.
pub async fn on_set(redis: &Redis, post: i64, command: &str, user: &str) {
    let pattern = format!("*:post.like:{post}");
    let keys: Vec<String> = redis.command(&["KEYS", &pattern]).await.unwrap();
    let changed: i64 = redis.command(&[command, &keys[0], user]).await.unwrap();
    assert_eq!(changed, 1, "{command} {user} on post {post}");
}

/// Puts a stranger in a member's place, so that the size stays right.
pub async fn swap_member(redis: &Redis, post: i64, user: &str) {
    let swap = "local key = redis.call('KEYS', ARGV[1])[1] \
                redis.call('SADD', key, '-1') return redis.call('SREM', key, ARGV[2])";
    let words = ["EVAL", swap, "0", &format!("*:post.like:{post}"), user];
    assert_eq!(redis.command::<i64>(&words).await.unwrap(), 1);
}

/// Runs statements in the ledger, in which `$LIKE` is the number of `post.like`.
pub async fn in_ledger(likes: &Installation, statements: &str) {
    let statements = statements.replace(
        "$LIKE",
        &ActionName::new("post", "like").number().to_string(),
    );
    let schema = &likes.namespace;
    let setup = format!("SET LOCAL search_path = {schema}, {schema}_app");
    let lock = "SELECT FROM partitions ORDER BY id FOR UPDATE";
    (likes.sql(&format!("BEGIN; {setup}; {lock}; {statements}; COMMIT"))).await;
}

/// The places and items of a report's differences, sorted.
pub fn places(report: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let differences = report["differences"].as_array().unwrap().iter();
    let mut places: Vec<_> = differences
        .map(|one| format!("{} {}", text(&one["place"]), text(&one["item"])))
        .collect();
    places.sort();
    places
}
