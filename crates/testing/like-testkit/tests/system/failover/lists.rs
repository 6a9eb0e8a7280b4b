use like_testkit::{Api, Reply, Standby, eventually_eq, toggle};
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};

use super::Site;
use crate::likectl::Run;

const KINDS: &str = "[kinds.post.actions.like]\nrankings = true\n[kinds.user.actions.follow]";
/// Each way to ask the ledger, with a part of the reply that shows user 7's like of post 1.
fn questions() -> [(&'static str, &'static str, Value); 6] {
    [
        ("/v1/items/post/1/like", "/entries/0/user", json!("7")),
        (
            "/v1/items/post/1/like?followed_by=8",
            "/entries/0/user",
            json!("7"),
        ),
        ("/v1/users/7/post/like", "/entries/0/item", json!("1")),
        ("/v1/users/7", "/counts/post/like", json!(1)),
        ("/v1/rankings/post/like", "/entries/0/count", json!(1)),
        (
            "/v1/rankings/post/like?window=1h",
            "/entries/0/count",
            json!(1),
        ),
    ]
}

/// How many of the questions get an answer. Each answer must be the right one.
async fn right_answers(api: &Api) -> usize {
    let mut answers = 0;
    for (path, part, expected) in questions() {
        let Reply { status, body, .. } = api.get(path).await;
        if status != 503 {
            assert_eq!(body.pointer(part), Some(&expected), "{path}: {body}");
            answers += 1;
        }
    }
    answers
}

#[tokio::test]
async fn a_fresh_list_total_or_ranking_is_right_or_refused_throughout_a_failover() {
    let mut site = Site::start(|setup| setup.kinds(KINDS)).await;
    let api = site.likes.api(0);
    api.write(toggle("user.follow", 7, 8, true)).await.ok();
    api.settle().await;
    let standby = site.lagging_standby().await;
    api.like("post", 1, 7).await.ok();
    eventually_eq(questions().len(), || right_answers(&api)).await;

    // Without a consumer, the promoted standby stays behind too.
    site.likes.consumers[0].stop().await;
    standby.take_over(&mut site.postgres).await.unwrap();
    for _ in 0..10 {
        assert_eq!(right_answers(&api).await, 0);
    }
    site.postgres.promote().await.unwrap();
    assert_eq!(right_answers(&api).await, 0);
    site.likes.start().await;
    eventually_eq(questions().len(), || right_answers(&api)).await;
}

#[tokio::test]
async fn an_export_from_a_server_that_lacks_acknowledged_writes_fails() {
    let site = Site::start(|setup| setup).await;
    let standby = Standby::of(&site.postgres).await.unwrap();
    let mut session = PgConnection::connect(&standby.url()).await.unwrap();
    let pause = sqlx::query("SELECT pg_wal_replay_pause()");
    pause.execute(&mut session).await.unwrap();
    site.likes.api(0).like("post", 1, 7).await.ok();

    let mut export = site.likes.likectl(&["export", "post.like"]);
    export.env("LIKES_DATABASE_URL", standby.url());
    let failed = Run::of(export).await.exits(1);
    assert_eq!(failed.says("may lack the latest writes").stdout, "");
}
