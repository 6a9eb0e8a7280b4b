use like_testkit::{Installation, Redis, eventually, eventually_eq, toggle};
use reqwest::Method;
use serde_json::json;

use super::{done, like_all, run, start};
use crate::{
    access::{as_user, with_secret},
    crowd::answered,
    interactions::{post, rows, set, tally, with_all},
    outages::on_redis,
    toggles::{state, written},
};

#[tokio::test]
async fn thousands_leave_every_count_and_come_back_with_their_times() {
    let redis = Redis::start().await.unwrap();
    let likes = with_all(on_redis(redis.url()))
        .partitions(3)
        .apis(2)
        .start()
        .await;
    let (api, other, subscriber) = (likes.api(0), likes.api(1), likes.subscribe("#").await);
    like_all(&api, 1..4, 0..2001).await;
    set(&api, 9, "dislike", "1?at=2020-01-01T00:00:00.000001Z", true)
        .await
        .ok();
    api.settle().await;
    let digest = format!(
        "SELECT sum(hashtext(edges::text)) FROM {}.edges",
        likes.namespace
    );
    let before = likes.number(&digest).await;
    let for_bots = async |job_type| {
        let jobs = [1..1001, 1001..2001]
            .map(|users| json!({ "type": job_type, "users": Vec::from_iter(users) }));
        let [first, second] = jobs;
        let (first, second) = tokio::join!(run(&api, first), run(&other, second));
        assert_eq!(
            (&first["changed"], &second["changed"]),
            (&json!(3001), &json!(3000))
        );
        api.settle().await;
    };

    for_bots("suspend_users").await;
    assert_eq!(
        (
            likes.post_count(1).await,
            rows(&likes, "edges", "true").await
        ),
        (Some(1), 3)
    );
    for wipe in [false, true] {
        if wipe {
            redis.command::<()>(&["FLUSHALL"]).await.unwrap();
        }
        for post in 1..8 {
            let answer =
                || async { Some(other.like("post", post, 2000).await).filter(|r| r.status != 503) };
            assert_eq!(
                eventually("an answer", answer).await.problem(409)["field"],
                "user"
            );
        }
        assert_eq!(
            answered(|| other.state("post", 1, 5)).await,
            state(false, 1)
        );
    }
    tally(&other, 1, "view", Some(5), None).await.problem(409);
    assert_eq!(
        answered(|| api.like("post", 1, 0)).await,
        written(true, false, 1)
    );

    eventually_eq(true, || async { api.status().await["healthy"] == true }).await;
    for_bots("restore_users").await;
    assert_eq!(
        (likes.number(&digest).await, likes.post_count(1).await),
        (before, Some(2001))
    );
    assert_eq!(rows(&likes, "suspended_edges", "true").await, 0);
    // Neither job gave the edge a later time.
    let undo = set(&api, 9, "dislike", "1?at=2020-01-02T00:00:00Z", false).await;
    assert_eq!(undo.ok(), written(false, true, 0));
    let origins = || async {
        subscriber
            .changes("post.dislike")
            .iter()
            .map(|c| c["origin"].clone())
            .collect()
    };
    eventually_eq(json!(["user", "suspend", "restore", "user"]), origins).await;
}

#[tokio::test]
async fn jobs_about_one_user_run_in_order_and_an_erased_item_is_not_restored() {
    let mut likes = with_all(Installation::shared()).start().await;
    let api = likes.api(0);
    like_all(&api, 1..3, 7..9).await;
    likes.consumers[0].stop().await;
    set(&api, 3, "like", "7", true).await.ok();
    let mut last = String::new();
    for job_type in ["suspend_users", "restore_users", "suspend_users"] {
        last = start(&api, json!({ "type": job_type, "users": [7] })).await;
    }
    let problems = || async {
        api.status().await["problems"]
            .to_string()
            .contains("(suspend_users): the ledger")
    };
    eventually_eq(true, problems).await;
    likes.start().await;
    assert_eq!(done(&api, &last).await["changed"], 3);
    api.like("post", 1, 7).await.problem(409);

    run(
        &api,
        json!({ "type": "erase_items", "kind": "post", "items": [1] }),
    )
    .await;
    run(&api, json!({ "type": "restore_users", "users": [7] })).await;
    for (id, count) in [(1, 0), (2, 2), (3, 1)] {
        assert_eq!(post(&api, id, 7).await["counts"]["like"], count);
    }
}

#[tokio::test]
async fn a_key_removes_a_suspended_users_edge_for_good_and_the_user_cannot() {
    let kinds = with_secret("[kinds.user.actions.follow]\nend_users = 'own'");
    let likes = Installation::shared().kinds(&kinds).start().await;
    let api = likes.api(0);
    let follow = |followed: i64, active| toggle("user.follow", followed, 8, active);
    api.write_all([4, 5, 6, 7].map(|followed| follow(followed, true)))
        .await;
    run(&api, json!({ "type": "suspend_users", "users": [8] })).await;

    assert_eq!(
        api.write(follow(7, false)).await.ok(),
        written(false, false, 0)
    );
    api.write_all([follow(6, false)]).await;
    as_user(&likes, 8)
        .write(follow(5, false))
        .await
        .problem(409);
    api.write(follow(3, true)).await.problem(409);
    // A removal that is older than the edge does not undo it.
    let older = "/v1/items/user/4/follow/8?at=2020-01-01T00:00:00Z";
    api.send(Method::DELETE, older).await.ok();

    run(&api, json!({ "type": "restore_users", "users": [8] })).await;
    let followed = api.get("/v1/users/8/user/follow").await.ok()["entries"].take();
    let followed = followed
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| &entry["item"]);
    assert_eq!(Vec::from_iter(followed), ["5", "4"]);
    assert_eq!(rows(&likes, "suspended_edges", "true").await, 0);
}

#[tokio::test]
async fn a_job_gets_on_while_the_ledger_stays_behind() {
    let likes = Installation::shared().start().await;
    let (api, ledger) = (likes.api(0), &likes.namespace);
    api.like("post", 1, 7).await.ok();
    api.settle().await;
    // The ledger stops at the like of a user whose row is locked.
    likes
        .sql(&format!(
            "CREATE TABLE gates AS SELECT unnest(ARRAY['8', '9']) AS user_id;
         CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
             PERFORM FROM {ledger}_app.gates WHERE user_id = NEW.user_id FOR UPDATE; RETURN NEW;
         END $$;
         CREATE TRIGGER hold BEFORE INSERT ON {ledger}.edges FOR EACH ROW EXECUTE FUNCTION hold()"
        ))
        .await;
    let hold_at = async |user: &str| {
        let mut held = likes.database.begin().await.unwrap();
        let lock = sqlx::query("SELECT FROM gates WHERE user_id = $1 FOR UPDATE");
        lock.bind(user).execute(&mut *held).await.unwrap();
        api.like("post", 1, user).await.ok();
        held
    };
    let first = hold_at("8").await;
    let job = start(&api, json!({ "type": "suspend_users", "users": [7] })).await;
    eventually_eq(1, || rows(&likes, "jobs", "problem IS NOT NULL")).await;
    let second = hold_at("9").await;
    drop(first);
    eventually_eq(state(false, 2), || answered(|| api.state("post", 1, 7))).await;
    drop(second);
    done(&api, &job).await;
}

#[tokio::test]
async fn a_job_whose_step_is_stuck_holds_up_no_other() {
    let mut likes = Installation::shared().start().await;
    let api = likes.api(0);
    likes.consumers[0].stop().await;
    like_all(&api, 1..2, 7..9).await;
    let stuck = start(&api, json!({ "type": "suspend_users", "users": [7] })).await;
    eventually_eq(1, || rows(&likes, "jobs", "stage = 'sweep'")).await;
    // Its steps cannot be recorded while its row is locked.
    let mut held = likes.database.begin().await.unwrap();
    let lock = format!("SELECT FROM {}.jobs FOR UPDATE", likes.namespace);
    let lock = sqlx::raw_sql(sqlx::AssertSqlSafe(lock));
    lock.execute(&mut *held).await.unwrap();
    likes.start().await;
    run(
        &api,
        json!({ "type": "erase_items", "kind": "post", "items": [1] }),
    )
    .await;
    drop(held);
    done(&api, &stuck).await;
}
