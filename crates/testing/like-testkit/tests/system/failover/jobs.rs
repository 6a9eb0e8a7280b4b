use like_testkit::{Api, POSTS, eventually_eq, toggle};
use serde_json::{Value, json};

use super::{Site, outbox_is_trimmed};
use crate::{
    crowd::answered,
    jobs::{done, like_all, run, start},
    likectl::likectl,
    status::{epoch, shows},
    toggles::state,
};

fn erase_post(post: i64) -> Value {
    json!({ "type": "erase_items", "kind": "post", "items": [post] })
}

fn about_user(job_type: &str, user: i64) -> Value {
    json!({ "type": job_type, "users": [user] })
}

async fn job_records(site: &Site) -> Vec<String> {
    site.redis.command(&["KEYS", "*jobs*"]).await.unwrap()
}

/// Waits until jobs can be started again, and the ledger has caught up.
async fn recovered(api: &Api) {
    shows(api, json!({ "/settled": true, "/healthy": true })).await;
    let erase = json!({ "type": "erase_items", "kind": "post", "items": ["99"] });
    eventually_eq(202, || async { api.post("/v1/jobs", &erase).await.status }).await;
    shows(api, json!({ "/running_jobs": 0, "/settled": true })).await;
}

#[tokio::test]
async fn a_job_that_was_done_stays_done_and_leaves_later_writes_alone() {
    let mut site = Site::start(|setup| setup.apis(2)).await;
    let api = site.likes.api(0);
    like_all(&api, 1..3, 7..8).await;
    // The standby has one erasure as running, and knows nothing of the other.
    site.likes.consumers[0].stop().await;
    api.like("post", 1, 9).await.ok();
    let first = start(&api, erase_post(1)).await;
    let standby = site.lagging_standby().await;
    site.likes.start().await;
    let jobs = [done(&api, &first).await, run(&api, erase_post(2)).await];
    like_all(&api, 1..3, 8..9).await;
    api.settle().await;

    standby.take_over(&mut site.postgres).await.unwrap();
    for _ in 0..5 {
        api.job(&first).await.problem(503);
    }
    site.postgres.promote().await.unwrap();
    let other = site.likes.api(1);
    for job in &jobs {
        assert_eq!(
            &answered(|| other.job(job["id"].as_str().unwrap())).await,
            job
        );
    }
    recovered(&api).await;
    for post in [1, 2] {
        assert_eq!(
            answered(|| api.state("post", post, 8)).await,
            state(true, 1)
        );
        assert_eq!(site.likes.post_count(post).await, Some(1));
    }
}

#[tokio::test]
async fn suspensions_and_restores_that_were_done_stay_in_force() {
    let mut site = Site::start(|setup| setup.partitions(2)).await;
    let api = site.likes.api(0);
    like_all(&api, 1..3, 5..9).await;
    run(&api, about_user("suspend_users", 5)).await;
    let standby = site.lagging_standby().await;
    run(&api, about_user("restore_users", 5)).await;
    run(&api, about_user("suspend_users", 6)).await;
    run(&api, about_user("restore_users", 6)).await;
    run(&api, about_user("suspend_users", 7)).await;
    // This user has no edges, so the outbox says nothing of them.
    run(&api, about_user("suspend_users", 9)).await;

    site.fail_over(standby).await;
    recovered(&api).await;
    run(&api, about_user("suspend_users", 8)).await;
    for is_wiped in [false, true] {
        if is_wiped {
            site.redis.command::<()>(&["FLUSHALL"]).await.unwrap();
        }
        for (user, status) in [(5, 200), (6, 200), (7, 409), (8, 409), (9, 409)] {
            let answer =
                || async { Some(api.like("post", 1, user).await).filter(|r| r.status != 503) };
            let reply = like_testkit::eventually("an answer", answer).await;
            assert_eq!(reply.status, status, "user {user}");
        }
    }
    api.settle().await;
    assert_eq!(site.likes.post_count(2).await, Some(2));
}

#[tokio::test]
async fn jobs_that_were_accepted_are_not_lost_and_keep_their_order() {
    let mut site = Site::start(|setup| setup).await;
    let (api, standby) = (site.likes.api(0), site.lagging_standby().await);
    site.likes.consumers[0].stop().await;
    like_all(&api, 1..2, 7..9).await;
    let mut jobs = Vec::new();
    for (job_type, user) in [
        ("suspend_users", 7),
        ("restore_users", 7),
        ("suspend_users", 8),
    ] {
        jobs.push(start(&api, about_user(job_type, user)).await);
    }
    site.fail_over(standby).await;
    site.likes.start().await;
    for job in &jobs {
        answered(|| api.job(job)).await;
        done(&api, job).await;
    }
    assert_eq!(answered(|| api.like("post", 1, 7)).await["count"], 1);
    api.like("post", 1, 8).await.problem(409);
}

#[tokio::test]
async fn an_action_that_the_standby_never_had_is_registered_again_and_erased() {
    let mut site = Site::start(|setup| setup).await;
    let (api, standby) = (site.likes.api(0), site.lagging_standby().await);
    site.likes.stop().await;
    let like = POSTS.lines().find(|line| line.contains("actions")).unwrap();
    let added = "[kinds.post.actions.save]\nrankings = true";
    site.likes.edit_config(like, &format!("{added}\n{like}"));
    site.likes.start().await;
    for post in [1, 2] {
        answered(|| api.write(toggle("post.save", post, 7, true))).await;
    }
    api.settle().await;

    site.fail_over(standby).await;
    eventually_eq(200, || async {
        api.get("/v1/items/post/1/save").await.status
    })
    .await;
    let erase = json!({ "type": "erase_items", "kind": "post", "items": ["1"] });
    eventually_eq(202, || async { api.post("/v1/jobs", &erase).await.status }).await;
    shows(
        &api,
        json!({ "/running_jobs": 0, "/stores/postgres/state": "up" }),
    )
    .await;
    assert_eq!(site.likes.ledger_rows("edges", "item = '1'").await, 0);
    api.settle().await;
    let ranking = answered(|| api.get("/v1/rankings/post/save")).await;
    assert_eq!(ranking["entries"], json!([{ "item": "2", "count": 1 }]));
}

#[tokio::test]
async fn the_records_of_jobs_leave_redis_after_the_margin() {
    let site = Site::start(|setup| setup.setting(r#"failover_margin = "5s""#)).await;
    let started = std::time::Instant::now();
    run(&site.likes.api(0), erase_post(1)).await;
    eventually_eq(Vec::new(), || job_records(&site)).await;
    assert!(started.elapsed().as_secs() >= 5);
}

#[tokio::test]
async fn a_suspension_outlasts_a_failover_during_which_redis_opens_a_new_epoch() {
    let mut site = Site::start(|setup| setup).await;
    let (api, standby) = (site.likes.api(0), site.lagging_standby().await);
    run(&api, about_user("suspend_users", 7)).await;
    let before = epoch(&api).await;
    standby.take_over(&mut site.postgres).await.unwrap();
    // Redis keeps its data, as when its own replica is promoted.
    let own_port = site.redis.port().to_string();
    for [host, port] in [["127.0.0.1", &own_port], ["NO", "ONE"]] {
        site.redis
            .command::<()>(&["REPLICAOF", host, port])
            .await
            .unwrap();
    }
    site.postgres.promote().await.unwrap();
    recovered(&api).await;
    assert!(epoch(&api).await > before);
    api.like("post", 1, 7).await.problem(409);
}

#[tokio::test]
async fn a_job_that_is_running_in_a_restored_backup_does_not_run_again() {
    let mut site = Site::start(|setup| setup.setting(r#"failover_margin = "0s""#)).await;
    let api = site.likes.api(0);
    site.likes.consumers[0].stop().await;
    api.like("post", 1, 7).await.ok();
    let job = start(&api, erase_post(1)).await;
    let backup = site.lagging_standby().await;
    site.likes.start().await;
    done(&api, &job).await;
    outbox_is_trimmed(&site.redis).await;
    eventually_eq(Vec::new(), || job_records(&site)).await;

    site.postgres.kill().await.unwrap();
    answered(|| api.like("post", 1, 8)).await;
    site.fail_over(backup).await;
    shows(&api, json!({ "/partitions/0/state": "lost" })).await;
    likectl(&site.likes, "repair --accept-loss --yes")
        .await
        .exits(0);
    recovered(&api).await;
    assert_eq!(api.job(&job).await.ok()["state"], "failed");
    assert_eq!(api.state("post", 1, 8).await.ok(), state(true, 1));
}

#[tokio::test]
async fn a_cap_check_that_was_read_before_a_failover_removes_nothing_after_it() {
    let capped = "[kinds.post.actions.like]\nmax_per_user = 3";
    let mut site = Site::start(|setup| setup.kinds(capped)).await;
    let (api, ledger) = (site.likes.api(0), site.likes.namespace.clone());
    like_all(&api, 1..4, 7..8).await;
    api.settle().await;
    // The check will wait for this write to reach the ledger.
    site.likes.consumers[0].stop().await;
    api.like("post", 9, 8).await.ok();
    site.likes.apis[0].stop().await;

    // The primary has counted two more additions than the standby will: the user took them back,
    // and writes that are sent again are merged.
    let check = format!(
        "INSERT INTO {ledger}.cap_checks (added, action, user_id) \
         SELECT 1, action, user_id FROM {ledger}.edges WHERE item = '3'"
    );
    site.likes.sql(&check).await;
    let standby = site.lagging_standby().await;
    let add = format!("UPDATE {ledger}.cap_checks SET added = 3");
    site.likes.sql(&add).await;
    site.likes.apis[0].start().await;
    answered(|| api.state("post", 1, 7)).await;
    // Nothing shows that the check has been read. An instance reads them at least once a second.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;

    site.fail_over(standby).await;
    site.likes.start().await;
    eventually_eq(0, || site.likes.ledger_rows("cap_checks", "true")).await;
    shows(&api, json!({ "/settled": true })).await;
    assert_eq!(site.likes.ledger_rows("edges", "user_id = '7'").await, 3);
}
