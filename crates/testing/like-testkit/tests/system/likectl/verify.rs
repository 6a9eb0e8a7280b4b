//! verify finds what is wrong and nothing else, and repair mends it.

use like_testkit::{Installation, POSTS, eventually_eq};
use serde_json::json;

use super::damage::{in_ledger, on_set, places, swap_member};
use super::under_traffic::insist;
use super::{Run, like_posts, likectl, own_redis};
use crate::{
    columns::unswept_posts,
    toggles::{state, write},
};

#[tokio::test]
async fn each_kind_of_damage_is_found_in_its_place_and_mended() {
    let (redis, stores) = own_redis(&[]).await;
    let likes = Installation::on(stores)
        .kinds(&unswept_posts())
        .partitions(2)
        .start()
        .await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("*.*.count").await);
    like_posts(&api, 1..=9).await;
    let clean = likectl(&likes, "verify --json").await.exits(0).json();
    assert_eq!(clean["compared"], 9 + 9 + 100);

    on_set(&redis, 1, "SADD", "77").await;
    on_set(&redis, 2, "SREM", "1").await;
    swap_member(&redis, 3, "2").await;
    // Whatever the instance learns from the damaged set must not outlive the repair.
    for _ in 0..3 {
        assert_eq!(api.state("post", 3, 2).await.ok(), state(false, 3));
    }
    let damage = "
        UPDATE counts SET count = 0 WHERE item = '4';
        DELETE FROM edges WHERE item = '5' AND user_id = '1';
        DELETE FROM counts WHERE item = '6';
        DELETE FROM edges WHERE item = '8'; DELETE FROM counts WHERE item = '8';
        UPDATE posts SET like_count = 40 WHERE id IN (7, 50)";
    in_ledger(&likes, damage).await;

    let found = likectl(&likes, "verify --json").await.exits(1).json();
    let columns = ["4", "50", "6", "7", "8"].map(|item| format!("column {item}"));
    let counts = ["4", "5", "6"].map(|item| format!("ledger {item}"));
    let sets = ["1", "2", "3", "5", "8"].map(|item| format!("redis {item}"));
    assert_eq!(places(&found), [&columns[..], &counts, &sets].concat());
    let for_people = likectl(&likes, "verify post.like").await.exits(1);
    (for_people.says("lacks the user \"2\"")).says("Run `likectl repair`");

    likectl(&likes, "repair").await.exits(0).says("mended");
    api.settle().await;
    let after = likectl(&likes, "verify --json").await.exits(0).json();
    assert_eq!(after["changing"], 0);
    for (post, count) in (1..).zip([1, 2, 3, 4, 4, 6, 7, 0]).chain([(50, 0)]) {
        let expected = state(count >= 2, count);
        assert_eq!(api.state("post", post, 2).await.ok(), expected, "{post}");
        assert_eq!(likes.post_count(post).await, Some(count as i64));
        let told = || async { subscriber.counts("post.like").remove(&post.to_string()) };
        eventually_eq(Some(count), told).await;
    }
}

#[tokio::test]
async fn many_items_and_a_huge_set_are_compared_in_pages() {
    let (redis, stores) = own_redis(&[]).await;
    let likes = Installation::on(stores)
        .kinds(&unswept_posts())
        .start()
        .await;
    let api = likes.api(0);
    api.settle().await;
    let seed = "
        INSERT INTO edges SELECT now(), $LIKE, n, '1' FROM generate_series(101, 2600) AS n;
        INSERT INTO edges SELECT now(), $LIKE, '1', n FROM generate_series(1, 25000) AS n;
        INSERT INTO edges SELECT now(), $LIKE, '2', n FROM generate_series(1, 210000) AS n;
        INSERT INTO counts SELECT count(*), 1, $LIKE, item FROM edges GROUP BY item;
        INSERT INTO posts SELECT generate_series(101, 2600);
        UPDATE posts SET like_count = count FROM counts WHERE item = id::text";
    in_ledger(&likes, seed).await;
    likes.drop_rosters().await;
    let resident: Vec<_> = (101..2600)
        .chain([1])
        .map(|post| write("post", post, 1, true))
        .collect();
    for batch in resident.chunks(500) {
        insist(&api, batch).await;
    }
    let clean = likectl(&likes, "verify --json").await.exits(0).json();
    assert_eq!(clean["compared"], 2502 + 2500 + 2600);
    let first = api.post("/v1/verify", &json!({})).await.ok();
    assert!(first["compared"].as_u64() <= Some(1000), "{first}");

    // The last of each in the order of the walk.
    swap_member(&redis, 1, "9999").await;
    let damage = "DELETE FROM edges WHERE (item, user_id) IN (('2', '99999'));
                  UPDATE counts SET count = 3 WHERE item = '999';
                  UPDATE posts SET like_count = 3 WHERE id IN (999, 2600)";
    in_ledger(&likes, damage).await;
    let found = likectl(&likes, "verify --json").await.exits(1).json();
    assert_eq!(
        places(&found),
        ["column 2600", "ledger 2", "ledger 999", "redis 1"]
    );
    likectl(&likes, "repair").await.exits(0);
    api.settle().await;
    likectl(&likes, "verify").await.exits(0);
    assert_eq!(likes.post_count(2).await, Some(209_999));
    assert_eq!(api.state("post", 1, 9999).await.ok(), state(true, 25_000));
}

#[tokio::test]
async fn rows_are_walked_by_any_type_of_key_and_one_broken_column_hides_no_other() {
    let mut kinds = String::new();
    let mut tables = String::new();
    for (kind, ids, key_type, key) in [
        ("a", "uuid", "uuid", "md5(n::text)::uuid"),
        ("b", "text", "varchar(40)", "'Ü ''' || n"),
        ("c", "int", "numeric(12, 2)", "n - 600"),
        ("d", "int", "char(8)", "n"),
    ] {
        kinds += &format!(
            "[kinds.{kind}]\nids = \"{ids}\"\n\
             actions.like.column = {{ table = \"$APP.{kind}\", key = \"id\", count = \"n\", sweep = false }}\n"
        );
        tables += &format!(
            "CREATE TABLE {kind} (id {key_type} UNIQUE, n numeric);
             INSERT INTO {kind} SELECT {key} FROM generate_series(1, 1200) AS n;"
        );
    }
    let likes = (Installation::shared().kinds(&kinds).tables(&tables).start()).await;
    likes.api(0).settle().await;
    let spoil = "UPDATE a SET n = 1; UPDATE b SET n = 1; UPDATE c SET n = 1; UPDATE d SET n = 1";
    likes.sql(spoil).await;
    let report = likectl(&likes, "repair --json").await.exits(0).json();
    assert_eq!(report["mended"], 4 * 1200);
    likes.api(0).settle().await;
    // Each row, and the zero that the ledger now keeps for it.
    likectl(&likes, "verify").await.exits(0).says("9600 counts");

    likes
        .sql("DROP TABLE a; INSERT INTO d VALUES ('007', 1)")
        .await;
    let broken = likectl(&likes, "verify").await.exits(1);
    (broken.says("there is no table").says("\"007\"")).says("8400 counts");
}

#[tokio::test]
async fn the_routes_need_an_admin_key_and_keep_to_its_kinds() {
    let (admin, writer) = ("a".repeat(32), "w".repeat(32));
    let kinds = format!(
        "{POSTS}\n[kinds.answer.actions.like]\n\
         [keys.admin]\ntoken = \"{admin}\"\nscopes = [\"admin\"]\nkinds = [\"answer\"]\n\
         [keys.writer]\ntoken = \"{writer}\"\nscopes = [\"read\", \"write\"]"
    );
    let likes = Installation::shared().kinds(&kinds).start().await;
    let api = likes.api(0);
    like_posts(&api, 1..=3).await;
    api.like("answer", 1, 1).await.ok();
    api.settle().await;
    let (limited, writer) = (api.with_token(Some(&admin)), api.with_token(Some(&writer)));
    let posts = json!({ "action": "post.like" });
    let cursor = api.post("/v1/verify", &posts).await.ok()["next"].take();
    let cursor = api
        .post(
            "/v1/verify",
            &json!({ "action": "post.like", "cursor": cursor }),
        )
        .await
        .ok()["next"]
        .take();

    for route in ["/v1/verify", "/v1/repair"] {
        writer.post(route, &json!({})).await.problem(403);
        limited.post(route, &posts).await.problem(403);
        for (body, field) in [
            (json!({ "cursor": cursor }), "cursor"),
            (json!({ "cursor": "?" }), "cursor"),
            (
                json!({ "action": "answer.like", "take_over": true }),
                "take_over",
            ),
            (json!({ "takeover": true }), "takeover"),
        ] {
            assert_eq!(
                limited.post(route, &body).await.problem(400)["field"],
                field
            );
        }
    }
    let accept = json!({ "accept_loss": true });
    limited.post("/v1/repair", &accept).await.problem(403);
    let mut command = likes.likectl(&["verify", "--json"]);
    command.env("LIKES_TOKEN", &admin);
    let report = Run::of(command).await.exits(0).json();
    assert_eq!(report["compared"], 2, "the answer's count and set");
}
