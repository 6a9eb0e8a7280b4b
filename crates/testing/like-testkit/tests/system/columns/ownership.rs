//! Whose a column is, as the configuration changes.

use like_testkit::{Installation, eventually, eventually_eq};
use serde_json::json;

use super::{SINK, comes_to, posts};
use crate::{
    likectl::{like_posts, likectl},
    toggles::write,
};

const OURS: &str = "ours AND target <> ''";

fn remove_column(likes: &Installation) {
    likes.edit_config("column =", "# column =");
}

fn restore_column(likes: &Installation) {
    likes.edit_config("# column =", "column =");
}

/// The column's state once the consumer has decided whose it is.
async fn decided(likes: &Installation) -> serde_json::Value {
    likes.api(0).settle().await;
    likes.api(0).sink(SINK).await["state"].take()
}

#[tokio::test]
async fn a_column_that_left_the_configuration_is_not_overwritten_when_it_returns() {
    let mut likes = Installation::shared().start().await;
    like_posts(&likes.api(0), 1..=2).await;
    likes.stop().await;
    remove_column(&likes);
    likes.start().await;
    likes
        .sql("UPDATE posts SET like_count = 677 WHERE id = 1")
        .await;
    likes.api(0).like("post", 1, 8).await.ok();
    likes.api(0).settle().await;

    likes.stop().await;
    restore_column(&likes);
    likes.start().await;
    assert_eq!(decided(&likes).await, "not_ours");
    assert_eq!(likes.post_count(1).await, Some(677));

    likectl(&likes, "repair post.like --take-over --yes")
        .await
        .exits(0);
    likes.api(0).settle().await;
    assert_eq!(likes.post_count(1).await, Some(2));
}

#[tokio::test]
async fn a_column_stays_ours_through_the_restarts_of_a_rollout_and_not_after_it() {
    let mut likes = Installation::shared().start().await;
    like_posts(&likes.api(0), 1..=2).await;
    let stores = likes.stores.clone();
    likes.add_consumer(&stores);
    let heartbeats_pass = async |likes: &Installation| {
        let now = "SELECT extract(epoch FROM now()) * 1000";
        let now = likes.number(now).await.unwrap();
        let later = format!("extract(epoch FROM seen) * 1000 > {now} + 2000");
        eventually("a heartbeat", || async {
            (likes.ledger_rows("consumers", &later).await > 0).then_some(())
        })
        .await;
    };

    // A consumer without the column starts and restarts, and then the one with it does.
    remove_column(&likes);
    likes.consumers[1].start().await;
    likes.consumers[1].stop().await;
    likes.consumers[1].start().await;
    heartbeats_pass(&likes).await;
    restore_column(&likes);
    likes.consumers[0].stop().await;
    heartbeats_pass(&likes).await;
    likes.start().await;
    likes.api(0).like("post", 1, 8).await.ok();
    assert_eq!(decided(&likes).await, "ok");
    assert_eq!(likes.post_count(1).await, Some(2));

    // Half a minute passes in which only the one without the column runs.
    likes.consumers[0].kill().await;
    let age = format!(
        "UPDATE {}.consumers SET since = since - interval '31 s',
             seen = CASE WHEN cardinality(sinks) = 2 THEN seen - interval '31 s' ELSE seen END",
        likes.namespace
    );
    likes.sql(&age).await;
    eventually_eq(0, || likes.ledger_rows("sinks", OURS)).await;
    likes.start().await;
    assert_eq!(decided(&likes).await, "not_ours");
}

#[tokio::test]
async fn a_take_over_that_would_zero_most_counts_needs_a_flag_of_its_own() {
    let tables = posts(2500) + "UPDATE posts SET like_count = 1 WHERE id % 2 = 0";
    let likes = Installation::shared().tables(&tables).start().await;
    let api = likes.api(0);
    // The import stopped after 600 of the 1,250 posts, which is all of the first page.
    api.write_all((1..=600).map(|n| write("post", 2 * n, 7, true)))
        .await;
    api.settle().await;
    let total = "SELECT sum(like_count) FROM posts";

    let refused = likectl(&likes, "repair post.like --take-over --yes").await;
    (refused.exits(1).says("650 of its 1250")).says("--allow-zeroing");
    assert_eq!(decided(&likes).await, "not_ours");
    assert_eq!(likes.number(total).await, Some(1250));
    let alone = api
        .post("/v1/repair", &json!({ "allow_zeroing": true }))
        .await;
    assert_eq!(alone.problem(400)["field"], "allow_zeroing");

    let allowed = likectl(&likes, "repair post.like --take-over --allow-zeroing --yes").await;
    allowed.exits(0);
    api.settle().await;
    assert_eq!(likes.number(total).await, Some(600));
}

#[tokio::test]
async fn two_actions_cannot_share_a_column_by_naming_it_differently() {
    let kinds = r#"
        [kinds.post.actions.like]
        column = { table = "posts", key = "id", count = "like_count", database_url = "URL" }
        [kinds.post.actions.save]
        column = { table = "$APP.posts", key = "id", count = "like_count", database_url = "URL" }
    "#;
    let mut likes = Installation::shared().kinds(kinds).prepare().await;
    likes.edit_config("URL", &likes.finding_tables(&likes.stores.database_url));
    let refusal = "is the same column as";

    // Only the database can tell that these two are the same.
    likectl(&likes, "check").await.exits(1).says(refusal);
    likes.start().await;
    likes.api(0).like("post", 1, 7).await.ok();
    comes_to(&likes, "failing").await;
    let problem = likes.api(0).sink(SINK).await["problem"].to_string();
    assert!(
        problem.contains("kinds.post.actions.save.column"),
        "{problem}"
    );
    assert_eq!(likes.post_count(1).await, Some(0));

    likes.stop().await;
    likes.edit_config(&format!("{}_app.posts", likes.namespace), "public.posts");
    assert!(likes.consumers[0].refusal().await.contains(refusal));
}

#[tokio::test]
async fn a_column_with_another_key_is_another_column() {
    let tables =
        posts(9) + "ALTER TABLE posts ADD number int UNIQUE; UPDATE posts SET number = 10 - id";
    let mut likes = Installation::shared().tables(&tables).start().await;
    like_posts(&likes.api(0), 4..=6).await;
    likes.stop().await;
    likes.edit_config("key = \"id\"", "key = \"number\"");
    likes.start().await;
    assert_eq!(decided(&likes).await, "not_ours");

    likectl(&likes, "repair post.like --take-over --yes")
        .await
        .exits(0);
    likes.api(0).settle().await;
    let by_number = "SELECT count(*) FROM posts WHERE like_count = number";
    assert_eq!(likes.number(by_number).await, Some(3));
    assert_eq!(likes.ledger_rows("sinks", OURS).await, 1);
}

#[tokio::test]
async fn a_rolling_removal_ends_ownership_and_a_take_over_then_needs_a_consumer_with_the_column() {
    let mut likes = Installation::shared().start().await;
    like_posts(&likes.api(0), 1..=2).await;
    remove_column(&likes);
    let stores = likes.stores.clone();
    likes.add_consumer(&stores).start().await;
    eventually_eq(2, || likes.ledger_rows("consumers", "true")).await;
    likes.consumers[0].stop().await;
    eventually_eq(0, || likes.ledger_rows("sinks", OURS)).await;

    // like-api still has the column.
    let refused = likectl(&likes, "repair post.like --take-over --yes").await;
    refused.exits(1).says("no counter-consumer has this column");
    assert_eq!(likes.ledger_rows("sinks", OURS).await, 0);
}
