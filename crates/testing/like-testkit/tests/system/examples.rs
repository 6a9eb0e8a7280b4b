//! The subscribers in `examples/`, run as their users run them.

use std::fs;
use std::process::Command;

use like_testkit::{Installation, Process, Proxy, Signal, built_program, eventually_eq};
use serde_json::{Value, json};

use crate::likectl::Run;
use crate::outages::Neighbour;
use crate::places::installed;

const COUNT_IN_SQLITE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../../../examples/count-in-sqlite/count_in_sqlite.py"
);

fn spawn(likes: &Installation, example: &mut Command) -> Process {
    let log = likes.directory().join("example.log");
    fs::write(&log, "").unwrap();
    example.env("LIKES_NAMESPACE", &likes.namespace);
    Process::logged(example, &log, Signal::SIGKILL).unwrap()
}

/// Returns once the example has its queue.
async fn start(likes: &Installation, example: &mut Command) -> Process {
    let mut process = spawn(likes, example);
    let ready = || async { output(likes).contains("waiting for") };
    let started = process.wait_until("the example", ready).await;
    started.unwrap_or_else(|error| panic!("{error}\n{}", output(likes)));
    process
}

fn output(likes: &Installation) -> String {
    fs::read_to_string(likes.directory().join("example.log")).unwrap()
}

/// Each run fails on the same message, so it was neither applied nor acknowledged.
async fn keeps_a_newer_schema_for_later(
    likes: &Installation,
    example: &mut Command,
    (key, mut event): (&str, Value),
) {
    event["schema"] = 2.into();
    Neighbour::of(likes).await.announce(key, &event).await;
    for _ in 0..2 {
        assert!(!spawn(likes, example).wait().await.unwrap().success());
        assert!(output(likes).contains("unknown schema 2"));
    }
}

/// An example that waited on in silence would never be started again.
async fn fails_without_its_queue_or_broker(
    likes: &Installation,
    example: &mut Command,
    name: &str,
) {
    let mut running = start(likes, example).await;
    let broker = Neighbour::of(likes).await;
    let channel = broker.connection.create_channel().await.unwrap();
    let queue = format!("{name}.{}", likes.namespace).into();
    let delete = channel.queue_delete(queue, Default::default());
    delete.await.unwrap();
    assert_eq!(running.wait().await.unwrap().code(), Some(1));

    let mut proxy = Proxy::to(&likes.stores.amqp_url).await.unwrap();
    let mut running = start(likes, example.env("LIKES_AMQP_URL", proxy.url())).await;
    proxy.cut().await;
    assert_eq!(running.wait().await.unwrap().code(), Some(1));
    example.env("LIKES_AMQP_URL", &likes.stores.amqp_url);
}

fn changed(user: i64, active: bool, version: i64, origin: &str) -> Value {
    json!({ "schema": 1, "kind": "post", "action": "like", "changes": [{
        "item": "1", "user": user.to_string(), "active": active, "count": 1, "version": version,
        "at": "2027-01-02T03:04:05.678Z", "origin": origin, "added_later": true,
    }]})
}

#[tokio::test]
async fn the_rust_example_notifies_an_author_once_per_liker() {
    const KEY: &str = "post.like.changed";
    let mut likes = Installation::shared().prepare().await;
    let authors = "ALTER TABLE posts ADD author_id bigint; UPDATE posts SET author_id = 100 + id";
    likes.sql(authors).await;
    let mut example = built_program("notify-author").unwrap();
    example.env(
        "DATABASE_URL",
        likes.finding_tables(&likes.stores.database_url),
    );
    example.env("LIKES_AMQP_URL", &likes.stores.amqp_url);
    let mut running = start(&likes, &mut example).await;
    likes.start().await;
    let (api, seen) = (likes.api(0), likes.subscribe(KEY).await);
    let inboxes = || async {
        let query = "SELECT author_id, post_id, user_id FROM notifications ORDER BY created_at";
        let rows = sqlx::query_as::<_, (i64, i64, i64)>(query);
        rows.fetch_all(&likes.database).await.unwrap()
    };
    let toggle = || async {
        for _ in 0..3 {
            api.like("post", 1, 7).await.ok();
            api.unlike("post", 1, 7).await.ok();
        }
    };

    toggle().await;
    api.like("post", 1, 101).await.ok();
    api.like("post", 2, 7).await.ok();
    eventually_eq(vec![(101, 1, 7), (102, 2, 7)], inboxes).await;
    eventually_eq(2, || async { output(&likes).matches("told").count() }).await;

    // While it is away: more toggles, everything again in reverse, a like behind its own unlike,
    // and likes that their users did not just give.
    running.kill().await.unwrap();
    toggle().await;
    eventually_eq(14, || async { seen.changes("post.like").len() }).await;
    let broker = Neighbour::of(&likes).await;
    let again = seen.events().into_iter().rev().map(|event| event.body);
    for event in again.chain([
        changed(8, false, 20, "user"),
        changed(8, true, 19, "user"),
        changed(9, true, 21, "restore"),
        changed(10, true, 22, "added_later"),
    ]) {
        broker.announce(KEY, &event).await;
    }
    api.like("post", 1, 11).await.ok();

    // A write that fails ends it, and the message stays.
    let broken = "ALTER TABLE notifications ADD CONSTRAINT broken CHECK (user_id <> 11)";
    likes.sql(broken).await;
    let failed = spawn(&likes, &mut example).wait().await.unwrap();
    assert!(!failed.success() && output(&likes).contains("broken"));
    assert!(!output(&likes).contains("told"), "{}", output(&likes));
    let mended = "ALTER TABLE notifications DROP CONSTRAINT broken";
    likes.sql(mended).await;
    let mut running = start(&likes, &mut example).await;
    eventually_eq(vec![(101, 1, 7), (102, 2, 7), (101, 1, 11)], inboxes).await;
    let liked = "SELECT count(*) FROM likers WHERE liked AND post_id = 1 AND user_id IN (7, 8)";
    assert_eq!(likes.number(liked).await, Some(0));

    running.kill().await.unwrap();
    fails_without_its_queue_or_broker(&likes, &mut example, "notify-author").await;
    let event = (KEY, changed(12, true, 23, "user"));
    keeps_a_newer_schema_for_later(&likes, &mut example, event).await;
}

fn counted(item: &str, count: i64, version: i64) -> Value {
    json!({ "schema": 1, "kind": "post", "action": "like", "counts": [
        { "item": item, "count": count, "version": version, "added_later": true },
    ]})
}

#[tokio::test]
async fn the_python_example_keeps_the_newest_counts_in_sqlite() {
    const KEY: &str = "post.like.count";
    const READ: &str = "import json, sqlite3, sys
print(json.dumps(dict(sqlite3.connect(sys.argv[1]).execute('SELECT item, count FROM counts'))))";
    let kinds = "[kinds.post]\nids = \"text\"\n[kinds.post.actions.like]";
    let mut likes = Installation::shared().kinds(kinds).prepare().await;
    let file = likes.directory().join("counts.db");
    let python = |args: &[&str]| {
        let mut python = Command::new(installed("LIKES_TEST_PYTHON"));
        python.args(args).arg(&file);
        python
    };
    let counts = || async { Run::of(python(&["-c", READ])).await.exits(0).json() };
    let mut example = python(&["-W", "error::DeprecationWarning", COUNT_IN_SQLITE]);
    example.env("LIKES_AMQP_URL", &likes.stores.amqp_url);
    let mut running = start(&likes, &mut example).await;
    likes.start().await;
    let api = likes.api(0);

    for (item, user) in [("a", 1), ("a", 2), ("a", 3), ("赞');--", 1)] {
        api.like("post", item, user).await.ok();
    }
    eventually_eq(json!({ "a": 3, "赞');--": 1 }), counts).await;

    // While it is away: a real change, more stale counts behind it than it may leave
    // unacknowledged, and a correction of one version.
    running.kill().await.unwrap();
    api.unlike("post", "a", 1).await.ok();
    api.settle().await;
    let broker = Neighbour::of(&likes).await;
    let stale = (1..=20).map(|version| counted("a", 99, version));
    for event in stale.chain([counted("b", 5, 7), counted("b", 4, 7)]) {
        broker.announce(KEY, &event).await;
    }
    let mut running = start(&likes, &mut example).await;
    eventually_eq(json!({ "a": 2, "赞');--": 1, "b": 4 }), counts).await;

    running.kill().await.unwrap();
    fails_without_its_queue_or_broker(&likes, &mut example, "count-in-sqlite").await;
    keeps_a_newer_schema_for_later(&likes, &mut example, (KEY, counted("c", 1, 8))).await;
}
