//! What the ledger keeps about items without a row, counts at zero, and columns that have gone.

use like_testkit::{Installation, Redis, eventually, eventually_eq, toggle};
use serde_json::json;

use super::SINK;
use crate::{
    jobs::{self, erase::traces},
    likectl::{like_posts, likectl},
    outages::on_redis,
    toggles::{state, write, written},
};

#[tokio::test]
async fn few_items_without_a_row_are_kept_and_a_row_that_comes_later_still_gets_its_count() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);
    api.settle().await;
    api.write_all((1..=20_000).map(|post| write("post", post, 7, true)))
        .await;
    api.settle().await;
    let total = "SELECT sum(like_count) FROM posts";
    assert_eq!(likes.number(total).await, Some(100));
    assert_eq!(likes.ledger_rows("held_marks", "true").await, 1000);
    let problem = api.sink(SINK).await["problem"].to_string();
    assert!(
        problem.contains("1000 or more items have no row"),
        "{problem}"
    );

    // The newest are the ones that are kept, since their rows are the likeliest to come.
    api.like("post", 30_000, 7).await.ok();
    api.settle().await;
    assert_eq!(likes.ledger_rows("held_marks", "item = '30000'").await, 1);

    let age = format!(
        "UPDATE {}.held_marks SET since = since - interval '61 minutes'",
        likes.namespace
    );
    likes.sql(&age).await;
    eventually_eq(0, || likes.ledger_rows("held_marks", "true")).await;
    likes
        .sql("INSERT INTO posts SELECT generate_series(101, 200)")
        .await;
    eventually_eq(Some(200), || likes.number(total)).await;
}

/// Moves back the ledger's record of when it last looked for zeros, if it has one.
async fn a_week_passes(likes: &Installation) {
    let table = format!("{}.zero_count_expiry", likes.namespace);
    let age = format!(
        "DO $$ BEGIN IF to_regclass('{table}') IS NOT NULL THEN
             UPDATE {table} SET noted = now() - interval '8 days';
         END IF; END $$"
    );
    likes.sql(&age).await;
}

#[tokio::test]
async fn counts_at_zero_expire_and_their_versions_go_on_growing() {
    let likes = Installation::shared().partitions(2).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("*.*.count").await);
    like_posts(&api, 1..=1).await;
    for active in [true, false] {
        api.write_all((2..=9).map(|post| write("post", post, 7, active)))
            .await;
        api.settle().await;
    }
    assert_eq!(likes.ledger_rows("counts", "count = 0").await, 8);
    eventually("the zeros to expire", || async {
        a_week_passes(&likes).await;
        (likes.ledger_rows("counts", "count = 0").await == 0).then_some(())
    })
    .await;
    assert_eq!(likes.ledger_rows("counts", "true").await, 1);

    // A zero that is newer than the last scan outlasts the next one.
    let scanned = "noted > now() - interval '1 day'";
    eventually_eq(1, || likes.ledger_rows("zero_count_expiry", scanned)).await;
    api.unlike("post", 1, 1).await.ok();
    api.settle().await;
    a_week_passes(&likes).await;
    eventually_eq(1, || likes.ledger_rows("zero_count_expiry", scanned)).await;
    assert_eq!(likes.ledger_rows("counts", "item = '1'").await, 1);

    // A mark that outlived its count, as when RabbitMQ was away all that time.
    let ledger = &likes.namespace;
    let late_mark = format!(
        "INSERT INTO {ledger}.marks (sink, size, items) SELECT id, 1, '2' FROM {ledger}.sinks"
    );
    likes.sql(&late_mark).await;
    api.settle().await;
    assert_eq!(api.state("post", 2, 7).await.ok(), state(false, 0));
    assert_eq!(api.like("post", 2, 8).await.ok(), written(true, true, 1));
    let sent = || {
        let events = subscriber.events().into_iter();
        let counts = events.flat_map(|event| event.body["counts"].as_array().unwrap().clone());
        let of_post = counts.filter(|count| count["item"] == "2");
        of_post.map(|count| (count["version"].as_i64(), count["count"].as_i64().unwrap()))
    };
    let counts = || async { sent().map(|(_, count)| count).collect::<Vec<_>>() };
    eventually_eq(vec![1, 0, 0, 1], counts).await;
    assert!(sent().is_sorted_by_key(|(version, _)| version));
    api.settle().await;
    likectl(&likes, "verify").await.exits(0);
}

#[tokio::test]
async fn an_erased_user_is_not_left_in_the_marks_of_a_column_that_was_pointed_elsewhere() {
    const ERASED: i64 = 918273645546372819;
    let kinds = r#"[kinds.user.actions.follow]
        column = { table = "$APP.people", key = "id", count = "followers" }"#;
    let tables = format!(
        "CREATE TABLE people (id bigint PRIMARY KEY, followers int, fans int);
         INSERT INTO people VALUES ({ERASED}), (7)"
    );
    // After a kill, the old column is still ours for a while, with no consumer to write it.
    for is_killed in [false, true] {
        let redis = Redis::start().await.unwrap();
        let setup = on_redis(redis.url()).kinds(kinds).tables(&tables);
        let mut likes = setup.setting(r#"failover_margin = "1s""#).start().await;
        let api = likes.api(0);
        api.settle().await;
        if is_killed {
            likes.consumers[0].kill().await;
        }
        likes.stop().await;
        likes.edit_config("\"followers\"", "\"fans\"");
        likes.start().await;
        let follows = [ERASED, 7].map(|item| toggle("user.follow", item, 8, true));
        api.batch(&follows).await.ok();
        api.settle().await;

        jobs::run(&api, json!({ "type": "erase_users", "users": [ERASED] })).await;
        assert_eq!(traces(&likes, &redis, ERASED).await, [""; 0]);
        assert_eq!(likes.number("SELECT sum(fans) FROM people").await, Some(1));
    }
}
