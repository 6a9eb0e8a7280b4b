//! The background sweep, which corrects counts that were changed behind the service's back.

use like_testkit::{Installation, Postgres, Standby, Stores, eventually, eventually_eq};

use super::{SINK, comes_to, posts};
use crate::{
    likectl::{like_posts, likectl},
    toggles::write,
};

const TOTAL: &str = "SELECT sum(like_count) FROM posts";

/// The corrections, added up over the like-api instances.
async fn corrections(likes: &Installation) -> u64 {
    let series = format!("likes_column_corrections_total{{sink=\"{SINK}\"}} ");
    let mut total = 0;
    for api in &likes.apis {
        let page = api.api().get("/metrics").await.text;
        let value = page.lines().find_map(|line| line.strip_prefix(&series));
        total += value.map_or(0, |value| value.parse::<u64>().unwrap());
    }
    total
}

#[tokio::test]
async fn counts_that_the_application_overwrote_are_corrected_and_counted() {
    let setup = Installation::shared().tables(&posts(3000));
    let likes = setup.apis(2).consumers(2).start().await;
    let api = likes.api(0);
    like_posts(&api, 1..=5).await;
    api.like("post", 3000, 7).await.ok();
    api.settle().await;
    let untouched = "SELECT xmin::text::bigint FROM posts WHERE id = 5";
    let before = likes.number(untouched).await;

    let stale = "UPDATE posts SET like_count = 0 WHERE id IN (3, 3000);
                 UPDATE posts SET like_count = 40 WHERE id IN (4, 2999)";
    likes.sql(stale).await;
    eventually_eq(Some(15 + 1), || likes.number(TOTAL)).await;
    for (post, count) in [(3, 3), (4, 4), (2999, 0), (3000, 1)] {
        assert_eq!(likes.post_count(post).await, Some(count));
    }
    eventually_eq(4, || corrections(&likes)).await;
    assert_eq!(likes.number(untouched).await, before);
}

#[tokio::test]
async fn the_sweep_stops_and_says_so_if_most_counts_would_fall() {
    let likes = Installation::shared().tables(&posts(3000)).start().await;
    let api = likes.api(0);
    like_posts(&api, 1..=5).await;
    // The first page has fewer than 100 of these, so only the whole column shows the danger.
    likes
        .sql("UPDATE posts SET like_count = 9 WHERE id > 2450 AND id <= 2650")
        .await;

    comes_to(&likes, "failing").await;
    let status = api.status().await;
    let problems = status["problems"].to_string();
    assert!(
        problems.contains("200 of its 205 non-zero rows would fall"),
        "{status}"
    );
    assert_eq!(status["healthy"], false);
    api.like("post", 1, 7).await.ok();
    api.settle().await;
    assert_eq!(likes.number(TOTAL).await, Some(200 * 9 + 15 + 1));

    likectl(&likes, "repair post.like").await.exits(0);
    comes_to(&likes, "ok").await;
    eventually_eq(Some(15 + 1), || likes.number(TOTAL)).await;
}

#[tokio::test]
async fn the_sweep_does_not_lower_a_column_to_a_ledger_that_is_behind_after_a_failover() {
    let mut ledger = Postgres::start_with(&[]).await.unwrap();
    let mut standby = Standby::of(&ledger).await.unwrap();
    let mut stores = Stores::shared();
    let business = std::mem::replace(&mut stores.database_url, ledger.url());
    let kinds = like_testkit::POSTS.replace(" }", &format!(", database_url = {business:?} }}"));
    let setup = Installation::on(stores)
        .kinds(&kinds)
        .business_database(&business);
    let mut likes = setup.start().await;
    let api = likes.api(0);
    like_posts(&api, 1..=2).await;
    standby.fall_behind(&ledger).await.unwrap();
    api.write_all((3..=5).map(|user| write("post", 1, user, true)))
        .await;
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(4));

    // With no consumer, the ledger stays behind the column for as long as the test likes.
    likes.consumers[0].stop().await;
    standby.take_over(&mut ledger).await.unwrap();
    ledger.promote().await.unwrap();
    // Each reading of the view moves the sequence, and shows that the sweep has been there.
    let watch = "ALTER TABLE posts RENAME TO stored; CREATE SEQUENCE readings;
                 CREATE FUNCTION seen() RETURNS boolean LANGUAGE sql STABLE
                     SET search_path FROM CURRENT AS 'SELECT nextval(''readings'') > 0';
                 CREATE VIEW posts AS SELECT * FROM stored WHERE (SELECT seen())";
    likes.sql(watch).await;
    eventually("the sweep to compare the column three times", || async {
        let readings = likes.number("SELECT last_value FROM readings").await;
        readings.filter(|readings| *readings >= 3)
    })
    .await;
    assert_eq!(corrections(&likes).await, 0);
    assert_eq!(api.sink(SINK).await["pending"], 0);

    likes
        .sql("DROP VIEW posts; ALTER TABLE stored RENAME TO posts")
        .await;
    likes.start().await;
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(4));
    assert_eq!(corrections(&likes).await, 0);
}

#[tokio::test]
async fn the_sweep_does_not_wait_behind_a_table_lock_and_goes_on_after_it() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);
    like_posts(&api, 1..=2).await;
    let mut migration = likes.database.begin().await.unwrap();
    let change = sqlx::raw_sql("LOCK posts; UPDATE posts SET like_count = 0");
    change.execute(&mut *migration).await.unwrap();
    eventually("the sweep to give up waiting", || async {
        let tasks = api.status().await["tasks"].to_string();
        tasks.contains("lock timeout").then_some(())
    })
    .await;
    migration.commit().await.unwrap();
    eventually_eq(Some(3), || likes.number(TOTAL)).await;
}
