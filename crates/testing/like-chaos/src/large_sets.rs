//! Posts with so many likes that Redis loads them in chunks, and has only a part of them meanwhile.
//!
//! They go idle and are evicted like any other post, so each return of the traffic finds them
//! partial. Their other likes are from users who never write. The history leaves those out of
//! every count, so the checker treats these posts like the rest.

use anyhow::Result;
use like_testkit::{Installation, Redis};

/// Each post, and how many other users like it.
const POSTS: [(u16, i32); 3] = [(LARGEST, 100_000), (250, 5_000), (400, 2_500)];
pub const LARGEST: u16 = 100;
/// The service never loads all of the largest post into a Redis of this size.
pub const TOO_SMALL_FOR_LARGEST: &str = "7mb";
pub const FIRST_OTHER_USER: i32 = 1_000_000;

pub fn other_likes(item: u16) -> i32 {
    let post = POSTS.iter().find(|(id, _)| *id == item);
    post.map_or(0, |(_, likes)| *likes)
}

/// Puts their likes straight into the ledger, which takes far less time than the API would.
pub async fn stock(likes: &Installation) {
    let ledger = &likes.namespace;
    let like = format!("(SELECT id FROM {ledger}.actions WHERE name = 'post.like')");
    for (post, count) in POSTS {
        let statements = format!(
            "INSERT INTO {ledger}.edges (at, action, item, user_id)
             SELECT now(), {like}, {post}, {FIRST_OTHER_USER} + n
             FROM generate_series(1, {count}) AS n;
             INSERT INTO {ledger}.counts (count, version, action, item)
             VALUES ({count}, 0, {like}, {post});
             UPDATE posts SET like_count = {count} WHERE id = {post}"
        );
        likes.sql(&statements).await;
    }
    likes.drop_rosters().await;
}

/// How many of the largest post's likes Redis holds.
pub async fn loaded_of_largest(redis: &Redis) -> Result<i32> {
    let pattern = format!("*[0-9]:post.like:{LARGEST}");
    let keys: Vec<String> = redis.command(&["KEYS", &pattern]).await?;
    match keys.first() {
        Some(set) => redis.command(&["SCARD", set]).await,
        None => Ok(0),
    }
}
