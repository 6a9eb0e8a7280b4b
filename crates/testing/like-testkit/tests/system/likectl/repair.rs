//! Sending the counts again, taking a column over, and going on after a loss.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;

use like_testkit::{Installation, POSTS, Redis, Subscriber, eventually, eventually_eq, toggle};
use serde_json::json;

use super::damage::in_ledger;
use super::{Run, like_posts, likectl, own_redis};
use crate::{
    columns::unswept_posts,
    failover::outbox_is_trimmed,
    toggles::{state, written},
};

const TOTAL: &str = "SELECT sum(like_count) FROM posts";

async fn is_told(subscriber: &Subscriber, action: &str, counts: &[(i64, u64)]) {
    let counts = counts
        .iter()
        .map(|(item, count)| (item.to_string(), *count));
    let counts: BTreeMap<_, _> = counts.collect();
    eventually_eq(counts, || async { subscriber.counts(action) }).await;
}

#[tokio::test]
async fn repair_sends_every_count_again_and_retries_rows_that_were_given_up() {
    let likes = Installation::shared().kinds(&unswept_posts()).start().await;
    let api = likes.api(0);
    like_posts(&api, 1..=2).await;
    api.like("post", 500, 7).await.ok();
    api.settle().await;
    eventually("the row to be given up", || async {
        in_ledger(
            &likes,
            "UPDATE held_marks SET since = now() - interval '2 hours'",
        )
        .await;
        (likes.ledger_rows("held_marks", "true").await == 0).then_some(())
    })
    .await;
    likes.sql("INSERT INTO posts VALUES (500)").await;
    likectl(&likes, "verify").await.exits(1).says("\"500\"");

    let subscriber = likes.subscribe("*.*.count").await;
    likectl(&likes, "repair").await.exits(0);
    is_told(&subscriber, "post.like", &[(1, 1), (2, 2), (500, 1)]).await;
    api.settle().await;
    assert_eq!(likes.post_count(500).await, Some(1));
    assert_eq!(api.sink("post.like.column").await["missing"], 0);
}

/// Runs likectl with a terminal for its input, on which `answer` is typed.
async fn answering(likes: &Installation, args: &[&str], answer: &str) -> Run {
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut keyboard = File::from(terminal.master);
    writeln!(keyboard, "{answer}").unwrap();
    let mut command = likes.likectl(args);
    command.stdin(terminal.slave);
    Run::of(command).await
}

#[tokio::test]
async fn a_take_over_shows_what_would_fall_asks_and_then_sets_every_row() {
    let mut likes = Installation::shared().prepare().await;
    // Post 1 is right, 2 is too low, 3 too high, and the ledger will not know 98 to 100.
    let own = "UPDATE posts SET like_count = 1 WHERE id <= 2;
               UPDATE posts SET like_count = 50 WHERE id = 3 OR id >= 98";
    likes.sql(own).await;
    likes.start().await;
    let api = likes.api(0);
    like_posts(&api, 1..=3).await;

    let args = ["repair", "post.like", "--take-over"];
    likectl(&likes, "verify").await.exits(0).says("--take-over");
    likectl(&likes, "repair").await.exits(0).says("left alone");
    let unasked = Run::of(likes.likectl(&args)).await.exits(2);
    (unasked.says("4 rows would fall and 1 would rise, of 100")).says("--yes");
    answering(&likes, &args, "").await.exits(1).says("declined");
    api.settle().await;
    assert_eq!(api.sink("post.like.column").await["state"], "not_ours");
    assert_eq!(likes.number(TOTAL).await, Some(202));

    answering(&likes, &args, "y").await.exits(0);
    api.settle().await;
    assert_eq!(likes.number(TOTAL).await, Some(1 + 2 + 3));
    api.like("post", 99, 7).await.ok();
    api.settle().await;
    assert_eq!(likes.post_count(99).await, Some(1));
    likectl(&likes, "check").await.says("is the service's");
    let again = likectl(&likes, "repair post.like --take-over --yes --json").await;
    assert_eq!(again.exits(0).json()["different"], 0);
}

const TABLES: [&str; 4] = ["partitions", "edges", "touches", "counts"];

/// An installation in which posts 1 to 3 are liked, with a backup of that ledger.
async fn backed_up(margin: &str) -> (Redis, Installation, Subscriber) {
    let (redis, stores) = own_redis(&[]).await;
    let setup = Installation::on(stores).partitions(2).apis(2);
    let setup = setup.setting(&format!("failover_margin = {margin:?}"));
    let kinds = format!("{POSTS}\n[kinds.post.actions.save]");
    let likes = setup.kinds(&kinds).start().await;
    let subscriber = likes.subscribe("*.*.count").await;
    like_posts(&likes.api(0), 1..=3).await;
    let backup = TABLES.map(|table| format!("CREATE TABLE old_{table} AS TABLE {table}"));
    in_ledger(&likes, &backup.join(";")).await;
    (redis, likes, subscriber)
}

/// Writes what the backup lacks: a change to a post that it knows, and a post that it does not.
async fn write_more(likes: &Installation, subscriber: &Subscriber) {
    let api = likes.api(0);
    api.settle().await;
    api.unlike("post", 3, 1).await.ok();
    api.like("post", 50, 7).await.ok();
    api.settle().await;
    is_told(subscriber, "post.like", &[(1, 1), (2, 2), (3, 2), (50, 1)]).await;
}

/// Restores the backup, sees that writes stop and say so, and accepts the loss.
async fn lose_and_go_on(likes: &Installation, subscriber: &Subscriber) {
    let restore = |table| format!("DELETE FROM {table}; INSERT INTO {table} TABLE old_{table}");
    in_ledger(likes, &TABLES.map(restore).join(";")).await;
    let api = likes.api(0);
    for (instance, post) in [(0, 3), (0, 50), (1, 3)] {
        eventually("reads to stop", || async {
            let reply = likes.api(instance).state("post", post, 7).await;
            reply.text.contains("lacks writes").then_some(())
        })
        .await;
    }
    api.like("post", 3, 9).await.problem(503);
    api.post("/v1/repair", &json!({})).await.problem(503);
    for refused in ["status", "status --wait", "verify", "repair"] {
        likectl(likes, refused).await.exits(1).says("--accept-loss");
    }
    let unasked = likectl(likes, "repair --accept-loss").await;
    unasked.exits(2).says("given up for good");
    assert_eq!(likes.post_count(50).await, Some(1));

    likectl(likes, "repair --accept-loss --yes").await.exits(0);
    likes.api(1).settle().await;
    api.settle().await;
    assert_eq!(likes.api(1).state("post", 3, 1).await.ok(), state(true, 3));
    assert_eq!(api.state("post", 50, 7).await.ok(), state(false, 0));
    assert_eq!(likes.number(TOTAL).await, Some(1 + 2 + 3));
    is_told(subscriber, "post.like", &[(1, 1), (2, 2), (3, 3), (50, 0)]).await;
    assert_eq!(api.like("post", 3, 9).await.ok(), written(true, true, 4));
    is_told(subscriber, "post.like", &[(1, 1), (2, 2), (3, 4), (50, 0)]).await;
    likectl(likes, "verify").await.exits(0);
    let again = likectl(likes, "repair --accept-loss").await;
    again.exits(0).says("no loss to accept");
}

#[tokio::test]
async fn a_ledger_restored_to_before_the_outbox_stops_writes_until_the_loss_is_accepted() {
    let (redis, likes, subscriber) = backed_up("60s").await;
    write_more(&likes, &subscriber).await;
    // Memory pressure evicts every item and then trims the outbox, so only the column names post 50.
    let limit = async |bytes| {
        redis
            .command::<()>(&["CONFIG", "SET", "maxmemory", bytes])
            .await
    };
    limit("1").await.unwrap();
    outbox_is_trimmed(&redis).await;
    let items = || async {
        redis
            .command::<Vec<String>>(&["KEYS", "*:items"])
            .await
            .unwrap()
    };
    eventually_eq(Vec::new(), items).await;
    limit("0").await.unwrap();
    lose_and_go_on(&likes, &subscriber).await;
}

#[tokio::test]
async fn a_ledger_restored_to_an_earlier_epoch_stops_writes_until_the_loss_is_accepted() {
    let (redis, likes, subscriber) = backed_up("0s").await;
    redis.command::<()>(&["FLUSHALL"]).await.unwrap();
    write_more(&likes, &subscriber).await;
    // This action has no column, so only Redis names post 60.
    likes
        .api(0)
        .write(toggle("post.save", 60, 7, true))
        .await
        .ok();
    is_told(&subscriber, "post.save", &[(60, 1)]).await;
    likes.api(0).settle().await;
    outbox_is_trimmed(&redis).await;
    lose_and_go_on(&likes, &subscriber).await;
    is_told(&subscriber, "post.save", &[(60, 0)]).await;
}
