use std::time::Duration;

use like_testkit::{Installation, Proxy, toggle};
use serde_json::json;

use super::{KINDS, command, export, put_at, run, run_on, save, view};
use crate::{jobs, likectl::Run};

#[tokio::test]
async fn diff_finds_what_each_side_lacks_ignores_newer_writes_and_mends_both_ways() {
    let likes = Installation::shared()
        .kinds(KINDS)
        .partitions(2)
        .start()
        .await;
    let api = likes.api(0);
    jobs::run(&api, json!({"type": "suspend_users", "users": [13]})).await;
    for (post, user) in [(1, 1), (2, 2), (4, 4), (6, 6)] {
        api.like("post", post, user).await.ok();
    }
    // The source says that this one was on again afterwards.
    api.unlike("post", 6, 6).await.ok();
    let (file, diff) = (
        "post,user\n1,1\n1,1\n3,3\n4,4\n6,6\n7,13\n",
        "diff post.like FILE",
    );
    let now = std::time::SystemTime::now();
    let saved = std::fs::File::open(save(&likes, file)).unwrap();
    saved.set_modified(now).unwrap();
    api.unlike("post", 4, 4).await.ok();
    api.like("post", 5, 5).await.ok();

    let report = run(&likes, &format!("{diff} --json")).await.exits(1).json();
    let counts = ["ledger_lacks", "source_lacks", "newer", "suspended"].map(|n| &report[n]);
    assert_eq!(counts, [2, 1, 2, 1]);
    let differences = json!([
        {"missing_from": "ledger", "item": "3", "user": "3", "line": 4},
        {"missing_from": "ledger", "item": "6", "user": "6", "line": 6},
        {"missing_from": "source", "item": "2", "user": "2"},
    ]);
    assert_eq!(report["differences"], differences);
    assert!(report["notes"][0].as_str().unwrap().contains("--as-of"));
    let earlier = run(&likes, &format!("{diff} --as-of 2020-01-01")).await;
    earlier
        .exits(1)
        .says("The ledger lacks 1, and the source 0.");

    run(&likes, &format!("{diff} --apply"))
        .await
        .exits(2)
        .says("--yes");
    let mended = run(&likes, &format!("{diff} --apply --yes")).await;
    mended.exits(0).says("Mended: 2 added, 1 removed");
    run(&likes, diff).await.exits(0).says("No differences.");
    let edges = export(&likes, "post.like").await;
    let edges: Vec<_> = edges.iter().map(|edge| &edge[..3]).collect();
    assert_eq!(edges, ["1,1", "3,3", "5,5", "6,6"]);
    api.settle().await;
    assert_eq!(
        (likes.post_count(2).await, likes.post_count(3).await),
        (Some(0), Some(1))
    );

    for (file, why) in [
        ("post,user\n1,x\n", "rows were rejected"),
        ("", "has no rows"),
    ] {
        let refused = run_on(&likes, &format!("{diff} --apply --yes"), file).await;
        refused.exits(1).says(why);
    }
    assert_eq!(export(&likes, "post.like").await.len(), 4);
}

#[tokio::test]
async fn diff_knows_groups_caps_and_tallies() {
    let likes = Installation::shared().kinds(KINDS).start().await;
    let api = likes.api(0);
    api.write(toggle("post.down", 1, 7, true)).await.ok();
    let switched = run_on(
        &likes,
        "diff post.up FILE --as-of 2020-01-01",
        "post,user\n1,7\n",
    )
    .await;
    switched.exits(0).says("1 newer");

    put_at(&api, "post.save", 8, 7, "2020-01-01T00:00:00Z").await;
    put_at(&api, "post.save", 9, 7, "2020-01-02T00:00:00Z").await;
    let apply = "diff post.save FILE --apply --yes";
    let dated = format!("{apply} --as-of 2022-01-01");
    let over = run_on(&likes, &dated, "post,user,at\n1,7,2021-01-01\n8,7,\n9,7,\n").await;
    over.exits(1).says("--trim");
    run_on(&likes, apply, "post,user\n1,7\n8,7\n")
        .await
        .exits(0);
    assert_eq!(
        export(&likes, "post.save").await,
        ["1,7,", "8,7,2020-01-01T00:00:00Z"]
    );

    view(&api, "post", 1).await;
    let views = run_on(&likes, "diff post.view FILE", "post,views\n1,0\n2,5\n").await;
    views.exits(1).says("The ledger lacks 1").says("1 newer");
    run(&likes, "diff post.view FILE --apply --yes")
        .await
        .exits(0);
    assert_eq!(export(&likes, "post.view").await, ["1,1", "2,5"]);
}

#[tokio::test]
async fn rows_that_a_cap_has_trimmed_are_no_difference() {
    let likes = Installation::shared().kinds(KINDS).start().await;
    let file = "post_id,user_id,at\n1,7,2019-01-01\n2,7,2020-01-01\n3,7,2021-01-01\n";
    run_on(&likes, "import post.save FILE --trim", file)
        .await
        .exits(0);
    like_testkit::eventually_eq(2, || likes.ledger_rows("edges", "true")).await;
    let before = export(&likes, "post.save").await;
    let diff = run_on(
        &likes,
        "diff post.save FILE --apply --trim --yes --json",
        file,
    )
    .await;
    let report = diff.exits(0).json();
    assert_eq!(
        (&report["ledger_lacks"], &report["capped"]),
        (&0.into(), &1.into())
    );
    assert_eq!(export(&likes, "post.save").await, before);
}

#[tokio::test]
async fn an_old_dump_that_is_piped_or_copied_removes_no_later_like() {
    let likes = Installation::shared().kinds(KINDS).start().await;
    likes.api(0).like("post", 2, 7).await.ok();
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, b"post_id,user_id,at\n1,7,2020-01-01\n").unwrap();
    drop(writer);
    let mut diff = command(&likes, "diff post.like - --apply --yes");
    diff.stdin(reader);
    let output = tokio::process::Command::from(diff).output().await.unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.code() == Some(1) && said.contains("give --as-of"),
        "{said}"
    );
    let copy = "post_id,user_id,at\n1,7,2020-01-01\n";
    let copied = run_on(&likes, "diff post.like FILE --apply --yes", copy).await;
    copied.exits(1).says("give --as-of");
    assert_eq!(export(&likes, "post.like").await.len(), 1);
}

#[tokio::test]
async fn a_row_from_just_before_the_command_is_compared_however_slowly_postgres_answers() {
    let likes = Installation::shared().kinds(KINDS).start().await;
    let database = &likes.stores.database_url;
    let link = Proxy::to(database).await.unwrap();
    let before = chrono::Utc::now().to_rfc3339();
    let query = format!("SELECT 1 AS post_id, 7 AS user_id, timestamptz '{before}' AS at");
    let mut diff = command(&likes, "diff post.like --json --grace 0s --from");
    (diff.args([database, "--query", &query])).env("LIKES_DATABASE_URL", link.url());

    let clock = link.hold_at("epoch FROM now()");
    let delay = async {
        clock.reached().await;
        tokio::time::sleep(Duration::from_secs(1)).await;
        drop(clock);
    };
    let (diff, ()) = tokio::join!(Run::of(diff), delay);
    let report = diff.exits(1).json();
    assert_eq!([&report["ledger_lacks"], &report["newer"]], [1, 0]);
}
