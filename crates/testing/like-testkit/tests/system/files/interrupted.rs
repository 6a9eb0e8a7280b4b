//! Imports that meet kills, live writes and erasures on their way.

use std::process::Stdio;

use like_testkit::{Installation, eventually, eventually_eq};
use serde_json::json;
use tokio::{io::AsyncWriteExt, process::Child};

use super::{KINDS, command, export, fates, run, save};
use crate::jobs;
use crate::likectl::Run;

const IMPORT: &str = "import post.like FILE --json";
const ROWS: i64 = 6000;

/// Posts 100 to 159 are each liked by users 1 to 100. With this backlog the import takes many steps.
async fn with_file() -> Installation {
    let setup = Installation::shared()
        .kinds(KINDS)
        .setting("max_backlog = 2000");
    let likes = setup.start().await;
    let row = |n| format!("{},{},2020-01-01\n", 100 + n % 60, 1 + n / 60);
    save(
        &likes,
        "post,user,at\n".to_owned() + &(0..ROWS).map(row).collect::<String>(),
    );
    likes
}

fn spawn(likes: &Installation, line: &str) -> Child {
    let mut command = tokio::process::Command::from(command(likes, line));
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command.kill_on_drop(true).spawn().unwrap()
}

async fn finish(import: Child) -> Run {
    let output = tokio::time::timeout(like_testkit::PATIENCE, import.wait_with_output());
    output.await.expect("likectl hangs").unwrap().into()
}

/// Starts the import, and holds it once it has sent its first rows: its step cannot be recorded
/// until the transaction that is returned ends.
async fn hold(likes: &Installation) -> (Child, sqlx::Transaction<'static, sqlx::Postgres>) {
    let ledger = &likes.namespace;
    let mut held = likes.database.begin().await.unwrap();
    let lock = format!("SELECT pg_advisory_xact_lock(hashtext('{ledger}'), 1)");
    (sqlx::raw_sql(sqlx::AssertSqlSafe(lock))
        .execute(&mut *held)
        .await)
        .unwrap();
    likes
        .sql(&format!(
            "CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
                 PERFORM pg_advisory_xact_lock(hashtext('{ledger}'), 1); RETURN NEW;
             END $$;
             CREATE TRIGGER hold BEFORE UPDATE OF added ON {ledger}.imports
             FOR EACH ROW EXECUTE FUNCTION hold()"
        ))
        .await;
    let import = spawn(likes, IMPORT);
    eventually("the first rows", || async {
        (likes.ledger_rows("edges", "true").await > 0).then_some(())
    })
    .await;
    (import, held)
}

#[tokio::test]
async fn a_user_who_unlikes_during_an_import_that_holds_their_old_like_stays_unliked() {
    let likes = with_file().await;
    let api = likes.api(0);
    api.unlike("post", 158, 1).await.ok();
    let (import, held) = hold(&likes).await;
    assert_eq!(api.unlike("post", 159, 7).await.ok()["changed"], false);
    assert_eq!(api.unlike("post", 100, 1).await.ok()["changed"], true);
    drop(held);
    assert_eq!(
        fates(&finish(import).await.exits(0).json()),
        [ROWS, ROWS - 2, 0, 2, 0]
    );

    let again = run(&likes, IMPORT).await.exits(0);
    assert_eq!(fates(&again.json()), [ROWS, 0, ROWS - 3, 3, 0]);
    for (post, user) in [(158, 1), (159, 7), (100, 1)] {
        let state = api.state("post", post, user).await.ok();
        assert_eq!(state, json!({"active": false, "count": 99}));
    }
}

#[tokio::test]
async fn a_row_that_a_live_write_supplies_meanwhile_is_not_counted_as_added() {
    let likes = with_file().await;
    let (import, held) = hold(&likes).await;
    // Both are in the page of which the first rows have been sent.
    likes.api(0).like("post", 140, 7).await.ok();
    super::put_at(&likes.api(0), "post.like", 141, 7, "2019-01-01T00:00:00Z").await;
    drop(held);
    let report = finish(import).await.exits(0).json();
    assert_eq!(fates(&report), [ROWS, ROWS - 2, 1, 1, 0]);
}

#[tokio::test]
async fn an_import_resumes_with_exact_numbers_after_likectl_and_like_api_are_killed() {
    let mut likes = with_file().await;
    let mut reading = spawn(&likes, "import post.like -");
    // More than a pipe and a batch hold, so some of it has reached Postgres.
    let others = "post,user\n".to_owned() + &"1,1\n".repeat(100_000);
    let stdin = reading.stdin.as_mut().unwrap();
    stdin.write_all(others.as_bytes()).await.unwrap();
    reading.kill().await.unwrap();

    let (mut import, held) = hold(&likes).await;
    import.kill().await.unwrap();
    likes.apis[0].kill().await;
    drop(held);
    assert_eq!(likes.ledger_rows("imports", "added = 0").await, 1);
    likes.consumers[0].stop().await;
    likes.apis[0].spawn();
    likes.apis[0].ready().await;

    // With no ledger to follow, the job cannot end before the second run has found it.
    let starts = || async { likes.apis[0].log().matches("started import").count() };
    let before = starts().await;
    let import = spawn(&likes, IMPORT);
    eventually_eq(before + 1, starts).await;
    likes.start().await;
    let report = finish(import).await.exits(0).says("an earlier run");
    assert_eq!(fates(&report.json()), [ROWS, ROWS, 0, 0, 0]);
    assert_eq!(export(&likes, "post.like").await.len() as i64, ROWS);
    assert_eq!(likes.ledger_rows("import_pages", "true").await, 0);
}

#[tokio::test]
async fn an_import_leaves_half_of_the_backlog_to_live_writes() {
    let mut likes = with_file().await;
    let (api, (import, held)) = (likes.api(0), hold(&likes).await);
    likes.consumers[0].stop().await;
    drop(held);
    eventually_eq(1, || likes.ledger_rows("jobs", "problem IS NOT NULL")).await;
    let lag = api.status().await["partitions"][0]["lag"].as_i64().unwrap();
    assert!((1..=1000).contains(&lag), "{lag}");
    api.like("post", 1, 1).await.ok();
    likes.start().await;
    assert_eq!(fates(&finish(import).await.exits(0).json())[1], ROWS);
}

#[tokio::test]
async fn staged_rows_go_with_an_erased_user_and_when_they_are_abandoned() {
    let likes = Installation::shared()
        .setting(jobs::SHORT_MARGIN)
        .kinds(KINDS)
        .start()
        .await;
    let file = "kind,action,item,user\npost,like,1,424242\npost,like,1,7\n\
                user,follow,424242,7\npost,like,424242,7\n";
    // While no import job can be started, the rows stay staged.
    let ledger = &likes.namespace;
    let refuse =
        format!("ALTER TABLE {ledger}.jobs ADD CONSTRAINT no CHECK (job_type <> 'import')");
    likes.sql(&refuse).await;
    let abandon = async |file: &str, imports: i64| {
        save(&likes, file);
        let mut import = spawn(&likes, "import FILE");
        eventually_eq(imports, || likes.ledger_rows("imports", "true")).await;
        import.kill().await.unwrap();
    };
    abandon("kind,action,item,user\npost,like,5,5\n", 1).await;
    (likes.sql(&format!(
        "UPDATE {ledger}.imports SET touched = now() - interval '2 h'"
    )))
    .await;
    eventually_eq(0, || likes.ledger_rows("import_pages", "true")).await;

    abandon(file, 1).await;
    jobs::run(
        &likes.api(0),
        json!({"type": "erase_users", "users": [424242]}),
    )
    .await;
    assert_eq!(likes.ledger_rows("import_pages", "size = 2").await, 1);
    likes
        .sql(&format!("ALTER TABLE {ledger}.jobs DROP CONSTRAINT no"))
        .await;
    let resumed = run(&likes, "import FILE --json").await.exits(1);
    assert_eq!(
        fates(&resumed.says("the user was erased").json()),
        [4, 2, 0, 0, 2]
    );
    assert_eq!(
        export(&likes, "").await,
        ["post,like,1,7,,", "post,like,424242,7,,"]
    );
}

#[tokio::test]
async fn an_erasure_waits_for_a_source_that_is_being_read_and_its_rows_never_arrive() {
    let likes = Installation::shared()
        .setting(jobs::SHORT_MARGIN)
        .kinds(KINDS)
        .start()
        .await;
    let (api, ledger) = (likes.api(0), &likes.namespace);
    let mut import = spawn(&likes, "import post.like -");
    let mut source = import.stdin.take().unwrap();
    source
        .write_all(b"post_id,user_id\n1,7\n1,8\n2,8\n")
        .await
        .unwrap();
    let open = format!(
        "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND mode = 'ShareLock' \
         AND classid = hashtext('{ledger}')::oid"
    );
    eventually_eq(Some(1), || likes.number(&open)).await;
    let erasures = [
        jobs::start(&api, json!({ "type": "erase_users", "users": [7] })).await,
        jobs::start(
            &api,
            json!({ "type": "erase_items", "kind": "post", "items": [2] }),
        )
        .await,
    ];
    eventually_eq(2, || {
        likes.ledger_rows("jobs", "problem LIKE '%reading its source%'")
    })
    .await;
    drop(source);
    finish(import).await;
    for erasure in erasures {
        jobs::done(&api, &erasure).await;
    }
    assert_eq!(export(&likes, "post.like").await, ["1,8,"]);
}
