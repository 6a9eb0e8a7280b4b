//! Redis holds what is in use, each item whole, and the ledger holds the rest.

mod eviction;
mod loading;
mod policy;
mod roster;

use std::ops::RangeInclusive;

use like_testkit::{Installation, Redis};

/// Gives cold posts the likes of users 1 to `likers`, straight in the ledger.
pub async fn stock(likes: &Installation, posts: RangeInclusive<u64>, likers: u64) {
    let (ledger, (first, last)) = (&likes.namespace, posts.into_inner());
    let items = format!("{ledger}.actions, generate_series({first}, {last}) AS post");
    likes
        .sql(&format!(
            "INSERT INTO {ledger}.counts (count, version, action, item) \
             SELECT {likers}, 0, actions.id, post FROM {items}; \
             INSERT INTO {ledger}.edges (at, action, item, user_id) \
             SELECT now(), actions.id, post, liker \
             FROM {items}, generate_series(1, {likers}) AS liker"
        ))
        .await;
    likes.drop_rosters().await;
}

async fn keys(redis: &Redis, pattern: &str) -> Vec<String> {
    redis.command(&["KEYS", pattern]).await.unwrap()
}
