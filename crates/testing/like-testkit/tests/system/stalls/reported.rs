//! The status is not healthy while work waits, and gives the real error.
//!
//! Each stall has an installation of its own, so that it alone makes the status unhealthy. They run
//! side by side, because each takes almost half a minute to show.

use std::time::Duration;

use like_client::Listing;
use like_testkit::{Installation, eventually, eventually_eq};
use serde_json::json;

use super::own_database;
use crate::jobs;
use crate::likectl::likectl;
use crate::residency::stock;
use crate::status::shows;

const FAULT: &str = "the disk is on fire";

/// Makes these statements fail on one of the ledger's tables.
async fn refuse(likes: &Installation, statements: &str, table: &str) {
    let trigger = format!(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE '{FAULT}'; END $$;
         CREATE TRIGGER refuse BEFORE {statements} ON {}.{table} EXECUTE FUNCTION refuse()",
        likes.namespace
    );
    likes.sql(&trigger).await;
}

/// Does `work` again and again, until the status is unhealthy because `task` has stalled for `cause`.
async fn expect_stall(likes: &Installation, task: &str, cause: &str, work: impl AsyncFn()) {
    let api = likes.api(0);
    let is_reported = |problem: &String| {
        problem.starts_with(&format!("{task}: no progress")) && problem.contains(cause)
    };
    eventually_eq(Ok(()), || async {
        work().await;
        // Several tests ask at once for half a minute, so they ask at a gentle pace.
        tokio::time::sleep(Duration::from_millis(500)).await;
        let status = api.client().status().await.unwrap();
        let is_overdue = status.tasks.iter().any(|task| task.waiting_ms >= 30_000);
        assert!(!(status.healthy && is_overdue), "{status:?}");
        let is_seen = !status.healthy && status.problems.iter().any(is_reported);
        let seen = (task, status.healthy, status.problems);
        is_seen.then_some(()).ok_or(seen)
    })
    .await;
    work().await;
    likectl(likes, "status").await.exits(1).says(cause);
    let gauge = format!("likes_task_stalled{{task=\"{task}\"}} 1");
    eventually(&gauge, || async {
        work().await;
        let page = api.get("/metrics").await.text;
        page.contains(&gauge).then_some(())
    })
    .await;
}

async fn expect_recovery(likes: &Installation, repair: &str) {
    likes.sql(repair).await;
    shows(&likes.api(0), json!({ "/healthy": true, "/settled": true })).await;
}

async fn ledger_fails() {
    let likes = Installation::shared().start().await;
    refuse(&likes, "INSERT", "edges").await;
    likes.api(0).like("post", 1, 7).await.ok();
    expect_stall(&likes, "ledger", FAULT, async || ()).await;
    expect_recovery(&likes, "DROP FUNCTION refuse CASCADE").await;
}

async fn sink_waits_for_a_row_without_an_error() {
    let likes = Installation::shared().start().await;
    likes.api(0).settle().await;
    let mut application = likes.database.begin().await.unwrap();
    let lock = sqlx::raw_sql("SELECT FROM posts WHERE id = 1 FOR UPDATE");
    lock.execute(&mut *application).await.unwrap();
    likes.api(0).like("post", 1, 7).await.ok();
    expect_stall(&likes, "post.like.column", "lock", async || ()).await;
    application.rollback().await.unwrap();
    shows(&likes.api(0), json!({ "/healthy": true, "/settled": true })).await;
}

async fn jobs_fail() {
    let likes = Installation::shared().start().await;
    refuse(&likes, "INSERT", "bars").await;
    let suspend = json!({ "type": "suspend_users", "users": [7] });
    jobs::start(&likes.api(0), suspend).await;
    expect_stall(&likes, "jobs", FAULT, async || ()).await;
    expect_recovery(&likes, "DROP FUNCTION refuse CASCADE").await;
}

async fn clean_up_fails() {
    let likes = Installation::shared().start().await;
    refuse(&likes, "DELETE", "touches").await;
    expect_stall(&likes, "clean-up", FAULT, async || ()).await;
    expect_recovery(&likes, "DROP FUNCTION refuse CASCADE").await;
}

async fn consumer_is_gone() {
    let mut likes = Installation::shared().start().await;
    let api = likes.api(0);
    eventually("the consumer's first report", || async {
        let tasks = api.client().status().await.unwrap().tasks;
        tasks.into_iter().find(|task| task.name == "clean-up")
    })
    .await;
    likes.consumers[0].kill().await;
    api.like("post", 1, 7).await.ok();
    expect_stall(
        &likes,
        "counter-consumer",
        "Check that one runs",
        async || (),
    )
    .await;
    expect_stall(&likes, "ledger", "no process runs it", async || ()).await;
    likes.start().await;
    shows(&api, json!({ "/healthy": true, "/settled": true })).await;
}

async fn lookups_find_no_free_connection() {
    let mut stores = own_database("").await;
    let admin = Installation::on(stores.clone()).prepare().await;
    let role = &admin.namespace;
    let mut url = url::Url::parse(&stores.database_url).unwrap();
    let database = url.path()[1..].to_owned();
    let create = format!("CREATE ROLE {role} LOGIN; GRANT ALL ON DATABASE {database} TO {role}");
    admin.sql(&create).await;
    url.set_username(role).unwrap();
    stores.database_url = url.into();
    let setup = Installation::on(stores).business_database(&admin.stores.database_url);
    let likes = setup.kinds("[kinds.post.actions.like]").start().await;
    let api = likes.api(0);
    stock(&likes, 1..=1, 3).await;
    // The status keeps the connections that it has by now. Lookups have opened none yet.
    api.settle().await;
    let limit = |limit: i32| format!("ALTER ROLE {role} CONNECTION LIMIT {limit}");
    likes.sql(&limit(0)).await;

    let read = async || drop(api.state("post", 1, 1).await);
    expect_stall(&likes, "lookups", "too many connections", read).await;
    likes.sql(&limit(-1)).await;
    assert_eq!(api.state("post", 1, 1).await.ok()["count"], 3);
    shows(&api, json!({ "/healthy": true })).await;
}

async fn lists_fail() {
    let likes = Installation::shared().start().await;
    let (api, ledger) = (likes.api(0), &likes.namespace);
    let rename = |from, to| format!("ALTER VIEW {ledger}.{from} RENAME TO {to}");
    likes.sql(&rename("timeline", "hidden")).await;
    let list = async || drop(api.users_of("post.like", 1, &Listing::new()).await);
    expect_stall(&likes, "lists", "does not exist", list).await;
    likes.sql(&rename("hidden", "timeline")).await;
    api.users_of("post.like", 1, &Listing::new()).await.ok();
    shows(&api, json!({ "/healthy": true })).await;
}

#[tokio::test]
async fn a_stalled_ledger_sink_or_clean_up_and_a_missing_consumer_are_unhealthy() {
    tokio::join!(
        Box::pin(ledger_fails()),
        Box::pin(sink_waits_for_a_row_without_an_error()),
        Box::pin(clean_up_fails()),
        Box::pin(consumer_is_gone()),
    );
}

#[tokio::test]
async fn stalled_jobs_lookups_or_lists_are_unhealthy() {
    tokio::join!(
        Box::pin(jobs_fail()),
        Box::pin(lookups_find_no_free_connection()),
        Box::pin(lists_fail()),
    );
}
