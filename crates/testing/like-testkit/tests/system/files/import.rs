use std::fs::File;

use like_testkit::{Installation, eventually_eq, installed_program, toggle};
use serde_json::json;

use super::{KINDS, command, export, fates, put_at, run, run_on, save, view};
use crate::jobs;
use crate::likectl::{Run, own_redis};

const IMPORT: &str = "import post.like FILE --json";

#[tokio::test]
async fn an_import_keeps_times_reports_bad_rows_and_is_harmless_twice() {
    let likes = Installation::shared()
        .kinds(KINDS)
        .partitions(3)
        .start()
        .await;
    let (api, events) = (likes.api(0), likes.subscribe("#").await);
    jobs::run(&api, json!({"type": "suspend_users", "users": [13]})).await;
    let file = "post_id,user_id,created_at\n2,7,2020-04-03 12:00:00.123456\n1,7,\n1,x,\n\
                2,07,2019-01-01\n1,8,2999-01-01\n3,13,\n1,9007199254740993,1586781000\n";

    let dry = run_on(&likes, &format!("{IMPORT} --dry-run"), file).await;
    assert_eq!(fates(&dry.exits(1).json()), [7, 3, 1, 0, 3]);
    assert_eq!(
        likes.ledger_rows("edges", "true").await + likes.ledger_rows("imports", "true").await,
        0
    );

    let first = run(&likes, IMPORT).await.exits(1);
    let first = (first.says("line 4: the user \"x\" must be"))
        .says("line 6: the time \"2999-01-01\" is in the future")
        .says("line 7: the user is suspended");
    assert_eq!(fates(&first.json()), [7, 3, 1, 0, 3]);
    let edges = [
        "1,7,",
        "1,9007199254740993,2020-04-13T12:30:00Z",
        "2,7,2020-04-03T12:00:00.123456Z",
    ];
    assert_eq!(export(&likes, "post.like").await, edges);
    assert_eq!(likes.ledger_rows("import_pages", "true").await, 0);
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(2));

    let accepted = api.status().await["accepted"].clone();
    let mut again = command(&likes, "import post.like -");
    again.stdin(File::open(save(&likes, file)).unwrap());
    let summary = "7 rows read: 0 added, 4 already there, 3 rejected.";
    Run::of(again).await.exits(1).says(summary);
    assert_eq!(api.status().await["accepted"], accepted);

    // Events are in order, so one for the import would have come before this one.
    api.like("post", 1, 99).await.ok();
    eventually_eq(1, || async { events.changes("post.like").len() }).await;
    assert_eq!(events.changes("post.like")[0]["user"], "99");
}

#[tokio::test]
async fn a_dump_with_unliked_rows_or_mixed_kinds_is_refused_until_a_flag_settles_it() {
    let likes = Installation::shared().kinds(KINDS).start().await;
    let file = "biz_id,user_id,biz_type,liked\n1,7,post,t\n2,7,answer,t\n3,7,post,f\n";
    let mixed = run_on(&likes, IMPORT, file).await.exits(1);
    mixed.says("--where biz_type=").says("--all-rows");
    let posts = format!("{IMPORT} --where biz_type=post");
    run(&likes, &posts).await.exits(1).says("--where liked=");
    let typo = run(&likes, &format!("{IMPORT} --where biz_type=Post")).await;
    typo.exits(1).says("--where matches none of the 3 rows");
    assert_eq!(export(&likes, "post.like").await, [""; 0]);

    let picked = run(&likes, &format!("{posts} --where liked=true")).await;
    assert_eq!(picked.exits(0).json()["skipped"], 2);
    assert_eq!(export(&likes, "post.like").await, ["1,7,"]);
    run(&likes, &format!("{IMPORT} --all-rows")).await.exits(0);
    assert_eq!(export(&likes, "post.like").await.len(), 3);
}

#[tokio::test]
async fn an_unused_column_with_a_few_values_stops_the_import_whatever_its_name() {
    let likes = Installation::shared().prepare().await;
    run(&likes, "migrate").await.exits(0);
    let import = "import post.like FILE --dry-run --json";
    for (column, wanted, other) in [
        ("score", "1", "-1"),
        ("weight", "1.5", "0.5"),
        ("is_upvote", "1", "0"),
        ("choice", "up", "down"),
        ("category", "3", "4"),
    ] {
        let file = format!("post_id,user_id,{column}\n1,7,{wanted}\n1,8,{other}\n2,7,{other}\n");
        let stopped = run_on(&likes, import, file).await.exits(1);
        stopped
            .says(&format!("--where {column}="))
            .says("--all-rows");
        let picked = run(&likes, &format!("{import} --where {column}={wanted}")).await;
        assert_eq!(picked.exits(0).json()["added"], 1);
        let all = run(&likes, &format!("{import} --all-rows")).await;
        assert_eq!(all.exits(0).json()["added"], 3);
    }

    // A row number, a constant and an author who changes only now and then say nothing of a row.
    let row = |n: u32| format!("{n},{n},7,web,{},2020-01-01,", n / 100);
    let header = "id,post_id,user_id,origin,author,created_at,geloescht\n";
    let file = header.to_owned() + &(0..4000).map(row).collect::<Vec<_>>().join("\n");
    let plain = run_on(&likes, import, &file).await;
    assert_eq!(plain.exits(0).json()["added"], 4000);
    let removed = run_on(&likes, import, file + "2021-02-03").await;
    removed.exits(1).says("line 4001: the column geloescht");
}

#[tokio::test]
async fn an_sql_dump_is_refused_with_what_to_use_instead() {
    let likes = Installation::shared().prepare().await;
    run(&likes, "migrate").await.exits(0);
    let table = format!("--table={}_app.posts", likes.namespace);
    let mut dumps = Vec::new();
    for form in [
        "--format=plain",
        "--inserts",
        "--data-only",
        "--format=custom",
    ] {
        let mut pg_dump = installed_program(&["pg_dump"]).unwrap();
        pg_dump.args([form, &table, &likes.stores.database_url]);
        dumps.push(pg_dump.output().unwrap().stdout);
    }
    for other in [
        "-- MySQL dump\n/*!40101 SET NAMES utf8 */;\nDROP TABLE IF EXISTS `likes`;\n",
        "PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\n",
        "insert into likes (post_id, user_id) values\n(1, 7),\n(2, 7);\n",
    ] {
        dumps.push(other.into());
    }
    let import = "import post.like FILE --dry-run";
    for dump in dumps {
        let refused = run_on(&likes, import, dump).await.exits(1);
        refused.says("this is an SQL dump").says("--from");
    }
    let titled = "Copy of the likes;;\npost_id;user_id;id\n1;7;1\n";
    run_on(&likes, import, titled).await.exits(0);
}

#[tokio::test]
async fn a_query_that_row_security_would_filter_is_an_error() {
    let likes = Installation::shared().start().await;
    let (role, schema) = (&likes.namespace, format!("{}_app", likes.namespace));
    let tables = format!(
        "CREATE TABLE old AS SELECT n AS post_id, 7 AS user_id FROM generate_series(1, 100) n;
         ALTER TABLE old ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON old USING (post_id <= 10);
         CREATE ROLE {role} LOGIN; GRANT USAGE ON SCHEMA {schema} TO {role};
         GRANT SELECT ON old TO {role}"
    );
    likes.sql(&tables).await;
    let mut url = url::Url::parse(&likes.stores.database_url).unwrap();
    url.set_username(role).unwrap();
    let read = async |line| {
        let mut read = command(&likes, line);
        read.args([
            "--from",
            url.as_str(),
            "--query",
            &format!("TABLE {schema}.old"),
        ]);
        Run::of(read).await
    };
    for line in ["import post.like", "diff post.like --grace 0s"] {
        let refused = read(line).await.exits(1);
        refused.says("row-level security policy").says("BYPASSRLS");
    }
    assert_eq!(export(&likes, "post.like").await, [""; 0]);

    likes.sql(&format!("ALTER ROLE {role} BYPASSRLS")).await;
    read("import post.like").await.exits(0).says("100 added");
}

#[tokio::test]
async fn groups_caps_tallies_and_follows_keep_their_rules() {
    let likes = Installation::shared().kinds(KINDS).start().await;
    let api = likes.api(0);
    api.write(toggle("post.down", 1, 7, true)).await.ok();
    put_at(&api, "post.down", 1, 8, "2019-01-01T00:00:00Z").await;
    let ups = "post,user,at\n1,7,2020-01-01\n1,8,2020-01-01\n";
    let ups = run_on(&likes, "import post.up FILE --json", ups).await;
    assert_eq!(fates(&ups.exits(0).json()), [2, 1, 0, 1, 0]);
    let both = "kind,action,item,user,at\npost,down,2,7,2021-01-01\npost,up,2,7,2020-01-01\n";
    let both = run_on(&likes, "import FILE --json", both).await;
    assert_eq!(fates(&both.exits(0).json()), [2, 1, 0, 1, 0]);
    assert_eq!(
        export(&likes, "post.up").await,
        ["1,8,2020-01-01T00:00:00Z"]
    );
    assert_eq!(export(&likes, "post.down").await.len(), 2);

    api.write(toggle("post.save", 9, 7, true)).await.ok();
    let saves = "post,user,at\n1,7,2021-01-01\n2,7,2020-01-01\n1,8,\n";
    let refused = run_on(&likes, "import post.save FILE", saves)
        .await
        .exits(1);
    refused.says("the user \"7\" would have 3").says("--trim");
    assert_eq!(export(&likes, "post.save").await.len(), 1);
    run(&likes, "import post.save FILE --trim").await.exits(0);
    let kept = || async {
        let rows = export(&likes, "post.save").await;
        rows.iter()
            .map(|row| row[..3].to_owned())
            .collect::<Vec<_>>()
    };
    eventually_eq(["1,7", "1,8", "9,7"].map(String::from).into(), kept).await;
    let again = run(&likes, "import post.save FILE --json").await;
    assert_eq!(fates(&again.exits(0).json()), [3, 0, 2, 1, 0]);

    for _ in 0..3 {
        view(&api, "post", 1).await;
    }
    let views = run_on(
        &likes,
        "import post.view FILE --json",
        "id,views\n1,2\n2,500\n",
    )
    .await;
    assert_eq!(fates(&views.exits(0).json()), [2, 1, 1, 0, 0]);
    let next = view(&api, "post", 2).await;
    assert_eq!(next["count"], 501);
    let by_day = run_on(&likes, "import post.view FILE", "id,views\n3,2\n3,5\n").await;
    by_day.exits(1).says("different totals");
    assert_eq!(export(&likes, "post.view").await, ["1,3", "2,501"]);

    let follows = "follower_id,followee_id\n7,7\n7,8\n";
    let follows = run_on(&likes, "import user.follow FILE", follows).await;
    follows.exits(1).says("line 2: the item is the user");
    assert_eq!(export(&likes, "user.follow").await, ["8,7,"]);
}

#[tokio::test]
async fn a_query_is_a_source_and_one_that_fails_halfway_imports_nothing() {
    let likes = Installation::shared().start().await;
    let import = async |query: &str| {
        let mut import = command(&likes, "import post.like");
        import.args(["--from", &likes.stores.database_url, "--query", query]);
        Run::of(import).await
    };
    let failing =
        "SELECT 1 AS post_id, n + 0 / (50000 - n) AS user_id FROM generate_series(1, 50000) n";
    import(failing).await.exits(1).says("division by zero");
    let writing = format!("DELETE FROM {}_app.posts RETURNING id, id", likes.namespace);
    import(&writing).await.exits(1).says("read-only");
    assert_eq!(export(&likes, "post.like").await, [""; 0]);

    let good =
        "SELECT 1 AS post_id, 7 AS user_id, timestamptz '2020-01-01 08:00+08' AS created_at;";
    import(good).await.exits(0).says("1 added");
    assert_eq!(
        export(&likes, "post.like").await,
        ["1,7,2020-01-01T00:00:00Z"]
    );

    for wrong in [
        "import post.like",
        "import post.love FILE",
        "import post.like missing",
    ] {
        run(&likes, wrong).await.exits(2);
    }
}

#[tokio::test]
async fn an_item_too_large_for_redis_goes_in_with_the_rest_and_all_end_cold() {
    let (_redis, stores) = own_redis(&["--maxmemory", "8mb"]).await;
    let setup = Installation::on(stores).setting("user_ids = \"text\"");
    let likes = setup.start().await;
    let large = (0..11_000).map(|user| format!("1,{user:x>500}\n"));
    let small = (2..=300).map(|post| format!("{post},ann\n"));
    let file = "post,user\n".to_owned() + &large.chain(small).collect::<String>();
    let import = run_on(&likes, IMPORT, file).await.exits(0);
    assert_eq!(fates(&import.json()), [11_299, 11_299, 0, 0, 0]);
    assert_eq!(likes.ledger_rows("edges", "true").await, 11_299);
    assert_eq!(likes.ledger_rows("counts", "count = 11000").await, 1);
    assert_eq!(likes.ledger_rows("edges", "user_id = 'ann'").await, 299);

    let api = likes.api(0);
    let resident = || async { api.status().await["partitions"][0]["resident_items"].as_i64() };
    eventually_eq(true, || async { resident().await <= Some(2) }).await;
}
