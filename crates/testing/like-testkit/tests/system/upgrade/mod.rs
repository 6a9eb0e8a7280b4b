//! The programs open what version 0.1.0 stored, and lose nothing. The outcome is checked only as a
//! user sees it, so that these tests outlast a change of the stores' layout.

mod history;
mod record;
mod stores;

use like_client::Listing;
use like_testkit::{Installation, eventually_eq};
use serde_json::{Value, json};

use crate::{
    jobs,
    likectl::likectl,
    toggles::{state, written},
};

/// What the applied and the queued writes leave, once the erasure has ended. A time is its day.
const WITH_THE_QUEUE: [&str; 15] = [
    "photo,like,0b7e6f0c-5c1d-4b8a-9f43-2d6a1e7c9b10,7,14,",
    "post,down,1,7,17,",
    "post,like,1,7,01,",
    "post,like,1,8,02,",
    "post,like,3,8,15,",
    "post,save,2,7,09,",
    "post,save,3,7,18,",
    "post,share,1,,,1",
    "post,share,2,,,1",
    "post,up,2,7,07,",
    "post,view,1,,,3",
    "tag,like,\"赞, b\",7,13,",
    "tag,like,\"赞, b\",8,19,",
    "user,follow,7,8,10,",
    "kind,action,item,user,at,count",
];
const REMOVED_BY_THE_OUTBOX: [&str; 2] = ["post,like,1,8,02,", "post,up,2,7,07,"];
const ADDED_BY_THE_OUTBOX: [&str; 4] = [
    "post,down,2,7,22,",
    "post,like,3,9,20,",
    "post,like,4,9,21,",
    "post,view,2,,,1",
];

/// An installation with the old ledger, business table and queue. Nothing runs yet.
async fn old_installation() -> Installation {
    let setup = Installation::shared().setting(r#"failover_margin = "1s""#);
    let likes = history::configure(setup).tables("").prepare().await;
    stores::load_postgres(&likes).await;
    stores::load_queue(&likes).await;
    likes
}

/// Starts the programs, and waits until the old job and the old writes are done with.
async fn upgrade(likes: &mut Installation) {
    likectl(likes, "check").await.exits(0);
    likes.start().await;
    let api = likes.api(0);
    jobs::done(&api, &stores::read_fixture("job.txt")).await;
    api.settle().await;
    let status = api.status().await;
    assert_eq!(status["problems"], json!([]), "{status}");
    likectl(likes, "verify").await.exits(0);
}

async fn assert_export(likes: &Installation, mut expected: Vec<&str>) {
    let export = likectl(likes, "export").await.exits(0).stdout;
    let export = export.replace("2020-01-", "").replace("T00:00:00Z", "");
    let mut rows: Vec<&str> = export.lines().collect();
    rows.sort_unstable();
    expected.sort_unstable();
    assert_eq!(rows, expected);
}

/// Expects posts 1 to 4 to have these counts of an action, in the API and in the column.
async fn assert_counts(likes: &Installation, action: &str, counts: [i64; 4]) {
    let page = likes.api(0).feed("post", &[1, 2, 3, 4], 7).await.ok();
    for (place, count) in counts.into_iter().enumerate() {
        assert_eq!(page["items"][place]["counts"][action], count, "{page}");
        let column = format!("SELECT {action}_count FROM posts WHERE id = {}", place + 1);
        eventually_eq(Some(count), || likes.number(&column)).await;
    }
}

fn field_of_entries(page: &Value, field: &str) -> Value {
    let entries = page["entries"].as_array().unwrap().iter();
    entries.map(|entry| entry[field].clone()).collect()
}

#[tokio::test]
async fn the_ledger_the_queue_the_outbox_and_a_running_job_of_version_0_1_0_all_carry_on() {
    let mut likes = old_installation().await;
    stores::load_redis(&likes);
    upgrade(&mut likes).await;
    let api = likes.api(0);

    let kept = WITH_THE_QUEUE.into_iter();
    let kept = kept.filter(|row| !REMOVED_BY_THE_OUTBOX.contains(row));
    assert_export(&likes, kept.chain(ADDED_BY_THE_OUTBOX).collect()).await;
    assert_counts(&likes, "like", [1, 0, 2, 1]).await;
    assert_counts(&likes, "view", [3, 1, 0, 0]).await;
    assert_eq!(api.state("tag", "赞, b", 8).await.ok(), state(true, 2));
    let likers = api.users_of("post.like", 3, &Listing::new()).await.ok();
    assert_eq!(field_of_entries(&likers, "user"), json!(["9", "8"]));
    let saved = api.items_of("post.save", 7, &Listing::new()).await.ok();
    assert_eq!(field_of_entries(&saved, "item"), json!(["3", "2"]));
    let ranking = api.ranking("post.like", &Listing::new()).await.ok();
    assert_eq!(field_of_entries(&ranking, "count"), json!([2, 1, 1]));

    // The suspension still holds, and what it set aside can be put back.
    api.like("post", 2, history::SUSPENDED).await.problem(409);
    let restore = json!({ "type": "restore_users", "users": [history::SUSPENDED] });
    jobs::run(&api, restore).await;
    let followers = api.users_of("user.follow", 7, &Listing::new()).await.ok();
    assert_eq!(field_of_entries(&followers, "user"), json!(["13", "8"]));
    assert_eq!(api.like("post", 1, 7).await.ok(), written(true, false, 2));
    assert_eq!(api.like("post", 1, 20).await.ok(), written(true, true, 3));
    assert_counts(&likes, "like", [3, 0, 2, 1]).await;
}

/// The outbox also has every queued write, and would hide a queue that could not be read.
#[tokio::test]
async fn the_queue_of_version_0_1_0_is_applied_even_if_redis_is_emptied_during_the_upgrade() {
    let mut likes = old_installation().await;
    upgrade(&mut likes).await;
    assert_export(&likes, WITH_THE_QUEUE.into()).await;
    assert_counts(&likes, "like", [2, 0, 1, 0]).await;
    assert_counts(&likes, "view", [3, 0, 0, 0]).await;
    let refused = likes.api(0).like("post", 2, history::SUSPENDED).await;
    refused.problem(409);
}
