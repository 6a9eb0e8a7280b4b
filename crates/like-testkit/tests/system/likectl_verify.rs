//! verify finds what is wrong and nothing else, and repair mends it, also while people are liking.

use std::cell::Cell;

use futures_util::future::join_all;
use like_client::Write;
use like_log::ActionName;
use like_testkit::{Api, Installation, POSTS, Redis, eventually, eventually_eq};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::likectl::{Run, like_posts, likectl, own_redis};
use crate::toggles::{state, write};

/// Runs a command on a post's set, wherever it is resident.
async fn on_set(redis: &Redis, post: i64, command: &str, user: &str) {
    let pattern = format!("*:post.like:{post}");
    let keys: Vec<String> = redis.command(&["KEYS", &pattern]).await.unwrap();
    let changed: i64 = redis.command(&[command, &keys[0], user]).await.unwrap();
    assert_eq!(changed, 1, "{command} {user} on post {post}");
}

/// Puts a stranger in a member's place, so that the size stays right.
async fn swap_member(redis: &Redis, post: i64, user: &str) {
    let swap = "local key = redis.call('KEYS', ARGV[1])[1] \
                redis.call('SADD', key, '-1') return redis.call('SREM', key, ARGV[2])";
    let words = ["EVAL", swap, "0", &format!("*:post.like:{post}"), user];
    assert_eq!(redis.command::<i64>(&words).await.unwrap(), 1);
}

/// Runs statements in the ledger, in which `$LIKE` is the number of `post.like`.
pub async fn in_ledger(likes: &Installation, statements: &str) {
    let statements = statements.replace(
        "$LIKE",
        &ActionName::new("post", "like").number().to_string(),
    );
    let schema = &likes.namespace;
    let setup = format!("SET LOCAL search_path = {schema}, {schema}_app");
    let lock = "SELECT FROM partitions ORDER BY id FOR UPDATE";
    (likes.sql(&format!("BEGIN; {setup}; {lock}; {statements}; COMMIT"))).await;
}

/// The places and items of a report's differences, sorted.
fn places(report: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let differences = report["differences"].as_array().unwrap().iter();
    let mut places: Vec<_> = differences
        .map(|one| format!("{} {}", text(&one["place"]), text(&one["item"])))
        .collect();
    places.sort();
    places
}

/// Sends a batch until all of it is acknowledged.
async fn insist(api: &Api, writes: &[Write]) {
    eventually("a batch", || async {
        let outcomes = api.client().batch(writes).await.ok()?;
        outcomes.iter().all(Result::is_ok).then_some(())
    })
    .await;
}

#[tokio::test]
async fn each_kind_of_damage_is_found_in_its_place_and_mended() {
    let (redis, stores) = own_redis(&[]).await;
    let likes = Installation::on(stores).partitions(2).start().await;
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
async fn live_traffic_raises_no_alarm_and_the_busiest_set_is_still_compared() {
    let (redis, stores) = own_redis(&[]).await;
    let setup = Installation::on(stores).setting("idle_after = \"1s\"");
    let likes = setup.partitions(2).apis(2).start().await;
    likes.api(0).like("post", 1, 1000).await.ok();
    let done = Cell::new(false);
    let traffic = join_all((0..4).map(async |seed| {
        let (api, mut random) = (likes.api(seed % 2), StdRng::seed_from_u64(seed as u64));
        while !done.get() {
            let posts = [1, random.random_range(2..6), random.random_range(6..=100)];
            let toggle = |post| write("post", post, random.random_range(1..9), random.random());
            insist(&api, &posts.map(toggle)).await;
        }
    }));
    let operator = async {
        for round in 0..30 {
            let command = if round % 10 == 9 { "repair" } else { "verify" };
            let mut request = json!({});
            loop {
                let reply = likes
                    .api(round % 2)
                    .post(&format!("/v1/{command}"), &request)
                    .await;
                if reply.status == 503 {
                    continue;
                }
                let page = reply.ok();
                assert_eq!(
                    (places(&page), &page["problems"]),
                    (vec![], &json!([])),
                    "{page}"
                );
                request["cursor"] = page["next"].clone();
                if page["next"].is_null() {
                    break;
                }
            }
        }
        swap_member(&redis, 1, "1000").await;
        let found = likectl(&likes, "verify --json").await.exits(1).json();
        assert_eq!(places(&found), ["redis 1"]);
        done.set(true);
    };
    tokio::join!(traffic, operator);
}

#[tokio::test]
async fn a_recount_while_people_are_liking_never_lands_an_older_count_on_a_newer() {
    let likes = Installation::shared().apis(2).consumers(2).start().await;
    let subscriber = likes.subscribe("*.*.count").await;
    let watch = "CREATE TABLE falls (was bigint, now bigint);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS
            'BEGIN INSERT INTO falls VALUES (OLD.like_count, NEW.like_count); RETURN NULL; END';
        CREATE TRIGGER fall AFTER UPDATE ON posts FOR EACH ROW
            WHEN (NEW.like_count < OLD.like_count) EXECUTE FUNCTION note()";
    likes.sql(watch).await;
    like_posts(&likes.api(0), 1..=1).await;
    let (done, users) = (Cell::new(false), Cell::new(1));
    let traffic = join_all((0..4).map(async |number| {
        while !done.get() {
            users.update(|users| users + 1);
            insist(
                &likes.api(number % 2),
                &[write("post", 1, users.get(), true)],
            )
            .await;
        }
    }));
    let operator = async {
        // An edge that only the ledger has makes the count too low, and the set too small.
        for user in -3..0 {
            let plant = format!("INSERT INTO edges VALUES (now(), $LIKE, '1', '{user}')");
            in_ledger(&likes, &plant).await;
            let report = likectl(&likes, "repair --json").await.exits(0).json();
            assert_eq!(places(&report), ["ledger 1"]);
            assert_eq!(
                likes.api(1).state("post", 1, user).await.ok()["active"],
                true
            );
        }
        done.set(true);
    };
    tokio::join!(traffic, operator);

    likes.api(0).settle().await;
    let total = users.get() + 3;
    likectl(&likes, "verify").await.exits(0);
    assert_eq!(likes.post_count(1).await, Some(total));
    assert_eq!(likes.number("SELECT count(*) FROM falls").await, Some(0));
    let told = || async { subscriber.counts("post.like").remove("1") };
    eventually_eq(Some(total as u64), told).await;
    let sent = |event: like_testkit::Event| {
        let number = |name| event.body["counts"][0][name].as_i64();
        (number("version"), number("count"))
    };
    let mut sent: Vec<_> = subscriber.events().into_iter().map(sent).collect();
    sent.sort();
    assert!(sent.is_sorted_by_key(|(_, count)| count), "{sent:?}");
}

#[tokio::test]
async fn many_items_and_a_huge_set_are_compared_in_pages() {
    let (redis, stores) = own_redis(&[]).await;
    let likes = Installation::on(stores).start().await;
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
             actions.like.column = {{ table = \"$APP.{kind}\", key = \"id\", count = \"n\" }}\n"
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
