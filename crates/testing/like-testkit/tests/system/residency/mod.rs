//! Redis holds what is in use, and the ledger holds the rest.

mod eviction;
mod loading;
mod partial;
mod policy;
mod roster;

use std::ops::RangeInclusive;

use like_testkit::{Installation, Redis};

/// Gives cold posts the likes of users 1 to `likers`, straight in the ledger.
pub async fn stock(likes: &Installation, posts: RangeInclusive<u64>, likers: u64) {
    stock_action(likes, "%", posts, 1..=likers).await;
}

/// `action` is a pattern for LIKE.
async fn stock_action(
    likes: &Installation,
    action: &str,
    items: RangeInclusive<u64>,
    users: RangeInclusive<u64>,
) {
    let (ledger, count) = (&likes.namespace, users.clone().count());
    let [items, users] = [items, users].map(RangeInclusive::into_inner);
    let [items, users] = [items, users].map(|(a, b)| format!("generate_series({a}, {b})"));
    let items = format!("{ledger}.actions, {items} AS item");
    likes
        .sql(&format!(
            "INSERT INTO {ledger}.counts (count, version, action, item) \
             SELECT {count}, 0, actions.id, item FROM {items} WHERE name LIKE '{action}'; \
             INSERT INTO {ledger}.edges (at, action, item, user_id) \
             SELECT now(), actions.id, item, person FROM {items}, {users} AS person \
             WHERE name LIKE '{action}'"
        ))
        .await;
    likes.drop_rosters().await;
}

/// Gives a cold tally a total of `users`, and has it remember users 1 to that for an hour.
pub async fn stock_tally(likes: &Installation, action: &str, item: u64, users: u64) {
    let ledger = &likes.namespace;
    likes
        .sql(&format!(
            "INSERT INTO {ledger}.counts (count, version, action, item) \
             SELECT {users}, 0, id, {item} FROM {ledger}.actions WHERE name = '{action}'; \
             INSERT INTO {ledger}.tally_keys \
             SELECT {ledger}.tally_horizon() + 3600000, id, {item}, person \
             FROM {ledger}.actions, generate_series(1, {users}) AS person WHERE name = '{action}'"
        ))
        .await;
    likes.drop_rosters().await;
}

async fn keys(redis: &Redis, pattern: &str) -> Vec<String> {
    redis.command(&["KEYS", pattern]).await.unwrap()
}
