//! Postgres comes back without its last commits, as an asynchronous standby does.

use std::process::Command;

use like_testkit::{Installation, Postgres, Stores};
use serde_json::json;

use crate::crowd::answered;
use crate::status::shows;
use crate::toggles::{state, written};

#[tokio::test]
async fn a_ledger_that_lost_its_last_commits_is_filled_in_from_the_outbox() {
    let mut postgres = Postgres::start().await.unwrap();
    let stores = Stores {
        database_url: postgres.url(),
        ..Stores::shared()
    };
    let setup = Installation::on(stores).setting(r#"idle_after = "1s""#);
    let mut likes = setup.start().await;
    let api = likes.api(0);
    api.like("post", 1, 1).await.ok();
    api.settle().await;

    let (data, standby) = (
        postgres.data_directory(),
        postgres.directory().join("standby"),
    );
    postgres.stop().await.unwrap();
    let copy = Command::new("cp")
        .arg("-Rp")
        .args([&data, &standby])
        .status();
    assert!(copy.unwrap().success());
    postgres.start_again().await.unwrap();

    answered(|| api.unlike("post", 1, 1)).await;
    for user in 2..=4 {
        answered(|| api.like("post", 1, user)).await;
    }
    // Evicted, so that only the outbox will have these writes.
    let evicted = json!({ "/settled": true, "/partitions/0/resident_items": 0 });
    shows(&api, evicted).await;
    let applied = api.status().await["applied"].take();

    likes.consumers[0].kill().await;
    postgres.kill().await.unwrap();
    std::fs::remove_dir_all(&data).unwrap();
    std::fs::rename(&standby, &data).unwrap();
    postgres.start_again().await.unwrap();

    shows(&api, json!({ "/settled": false, "/applied": 1 })).await;
    api.state("post", 1, 1).await.problem(503);
    api.like("post", 1, 5).await.problem(503);

    likes.start().await;
    shows(&api, json!({ "/settled": true, "/applied": applied })).await;
    assert_eq!(likes.post_count(1).await, Some(3));
    assert_eq!(answered(|| api.state("post", 1, 1)).await, state(false, 3));
    assert_eq!(
        answered(|| api.like("post", 1, 5)).await,
        written(true, true, 4)
    );
}
