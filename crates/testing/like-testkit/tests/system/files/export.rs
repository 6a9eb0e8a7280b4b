use like_testkit::Installation;
use serde_json::json;

use super::{KINDS, export, put_at, run, run_on, view};
use crate::jobs;

const TEXT: &str = r#"
[kinds.tag]
ids = "text"
[kinds.tag.actions.like]
[kinds.tag.actions.view]
type = "tally"
[kinds.post.actions.like]
"#;

#[tokio::test]
async fn an_export_imported_into_an_empty_installation_gives_the_same_edges_times_and_counts() {
    let start = || {
        Installation::shared()
            .setting("user_ids = \"text\"")
            .kinds(TEXT)
            .start()
    };
    let (old, from_csv, from_json) = tokio::join!(start(), start(), start());
    let api = old.api(0);
    let ids = [
        "=1+1", "'=x", " a ", "a,\"b\";", "a\\b", "NULL", "#1", "赞", "007", "-1",
    ];
    for (id, user) in ids.iter().zip(ids.iter().rev()) {
        api.like("tag", id, user).await.ok();
        view(&api, "tag", id).await;
    }
    put_at(&api, "post.like", -5, "ann", "2020-01-01T00:00:00.000001Z").await;
    run_on(
        &old,
        "import post.like FILE",
        "post,user\n9007199254740993,ann\n",
    )
    .await
    .exits(0);

    let everything = export(&old, "").await;
    assert_eq!(everything.len(), 22);
    assert_eq!(
        everything[0],
        "post,like,-5,ann,2020-01-01T00:00:00.000001Z,"
    );
    assert!(everything.contains(&"tag,view,'=1+1,,,1".into()));
    for (new, format) in [(&from_csv, "csv"), (&from_json, "jsonl")] {
        let file = run(&old, &format!("export --format {format}")).await.stdout;
        run_on(new, "import FILE", file)
            .await
            .exits(0)
            .says("22 added");
        assert_eq!(export(new, "").await, everything);
        let page = async |likes: &Installation| likes.api(0).feed("tag", &ids, "-1").await.ok();
        assert_eq!(page(new).await, page(&old).await);
        for action in ["tag.like", "tag.view"] {
            let one = run(&old, &format!("export {action} --format {format}")).await;
            let diff = run_on(new, &format!("diff {action} FILE"), one.stdout).await;
            diff.exits(0).says("10 rows read").says("0 newer");
        }
    }
}

#[tokio::test]
async fn a_users_export_has_every_action_and_what_is_held_while_they_are_suspended() {
    let mut likes = Installation::shared().kinds(KINDS).start().await;
    let api = likes.api(0);
    for (action, item, user) in [
        ("post.like", 1, 7),
        ("post.up", 2, 7),
        ("user.follow", 8, 7),
        ("user.follow", 7, 8),
    ] {
        put_at(&api, action, item, user, "2020-01-01T00:00:00Z").await;
    }
    let rows = |state| {
        ["post,like,1", "post,up,2", "user,follow,8"]
            .map(|item| format!("{item},7,2020-01-01T00:00:00Z,{state}"))
    };
    assert_eq!(export(&likes, "--user 007").await, rows("active"));
    jobs::run(&api, json!({"type": "suspend_users", "users": [7]})).await;
    assert_eq!(export(&likes, "--user 7").await, rows("suspended"));
    assert_eq!(
        export(&likes, "post.up --user 7").await,
        rows("suspended")[1..2]
    );
    run(&likes, "export").await.says("suspended users");
    run(&likes, "export --user ann").await.exits(2);

    likes.stop().await;
    let unsure = run(&likes, "export").await.exits(1).says("--offline");
    assert_eq!(unsure.stdout, "");
    assert_eq!(export(&likes, "--offline").await.len(), 1);
}

#[tokio::test]
async fn a_renamed_or_removed_action_is_still_exported_and_is_named_by_check_and_the_status() {
    let setup = Installation::shared().setting(r#"failover_margin = "1s""#);
    let mut likes = setup.kinds(TEXT).start().await;
    let api = likes.api(0);
    api.like("tag", "=1+1", 7).await.ok();
    view(&api, "tag", "rust").await;
    api.settle().await;
    let (everything, of_user) = (export(&likes, "").await, export(&likes, "--user 7").await);
    assert_eq!((everything.len(), of_user.len()), (2, 1));

    likes.stop().await;
    likes.edit_config(
        TEXT,
        "[kinds.label]\nids = 'text'\n[kinds.label.actions.love]\n",
    );
    likes.start().await;
    assert_eq!(export(&likes, "--user 7").await, of_user);
    assert_eq!(export(&likes, "").await, everything);
    assert_eq!(export(&likes, "tag.view").await, ["rust,1"]);

    let check = run(&likes, "check").await.exits(0);
    let check = check.says("data of tag.like").says("data of tag.view");
    assert!(!check.stdout.contains("post.like"), "it has no data");
    crate::status::reports(&api, "data of tag.like").await;

    let old = run(&likes, "export tag.like").await.exits(0).stdout;
    run_on(&likes, "import label.love FILE", old).await.exits(0);
    let page = api.feed("label", &["=1+1"], 7).await.ok();
    assert_eq!(page["items"][0]["active"]["love"], true);

    jobs::run(&api, json!({ "type": "erase_users", "users": [7] })).await;
    assert_eq!(export(&likes, "--user 7").await, [""; 0]);
    let check = run(&likes, "check").await.exits(0);
    assert!(!check.stdout.contains("tag.like"), "it has no data left");
}
