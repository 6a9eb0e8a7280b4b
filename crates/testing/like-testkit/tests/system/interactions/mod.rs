//! Groups, tallies, follows, caps and writes with their own times.

mod caps;
mod groups;
mod tallies;
mod times;

use like_client::{Edge, Tally, Write};
use like_testkit::{Api, Installation, Reply, Setup};
use serde_json::Value;

const KINDS: &str = r#"
[kinds.post.actions.like]
group = "vote"
column = { table = "$APP.posts", key = "id", count = "like_count" }
[kinds.post.actions.dislike]
group = "vote"
column = { table = "$APP.posts", key = "id", count = "dislike_count" }
[kinds.post.actions.favourite]
max_per_user = 3
[kinds.post.actions.view]
type = "tally"
once_per = "30m"
column = { table = "$APP.posts", key = "id", count = "view_count" }
[kinds.post.actions.share]
type = "tally"
[kinds.post.actions.glance]
type = "tally"
once_per = "1s"
idempotent_for = "1s"
[kinds.user.actions.follow]
"#;

const TABLES: &str = "
    CREATE TABLE posts (id bigint PRIMARY KEY, like_count bigint NOT NULL DEFAULT 0,
        dislike_count bigint NOT NULL DEFAULT 0, view_count bigint NOT NULL DEFAULT 0);
    INSERT INTO posts (id) SELECT generate_series(1, 100);
";

pub fn with_all(setup: Setup) -> Setup {
    setup.kinds(KINDS).tables(TABLES)
}

/// Turns a toggle of a post on or off. `rest` is the user, and perhaps `?at=` with a time.
pub async fn set(api: &Api, post: i64, action: &str, rest: &str, active: bool) -> Reply {
    let mut parts = rest.split("?at=");
    let edge = Edge::new("post", post, action, parts.next().unwrap());
    let at = parts.next().map(|at| at.parse().unwrap());
    api.write(Write::Toggle { edge, active, at }).await
}

pub async fn tally(
    api: &Api,
    post: i64,
    action: &str,
    user: Option<i64>,
    key: Option<&str>,
) -> Reply {
    let mut tally = Tally::new("post", post, action).without_key();
    if let Some(user) = user {
        tally = tally.user(user);
    }
    if let Some(key) = key {
        tally = tally.key(key);
    }
    api.write(Write::Tally(tally)).await
}

/// A post's `counts` and `active`, as this user sees them.
pub async fn post(api: &Api, post: i64, user: i64) -> Value {
    api.feed("post", &[post], user).await.ok()["items"][0].take()
}

/// How many rows of one of the ledger's tables meet a condition.
pub async fn rows(likes: &Installation, table: &str, condition: &str) -> i64 {
    likes.ledger_rows(table, condition).await
}
