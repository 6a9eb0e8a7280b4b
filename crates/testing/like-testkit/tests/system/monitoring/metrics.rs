//! `/metrics` tells the truth, in a bounded number of series, whatever is asked or is away.

use futures_util::future::join_all;
use like_testkit::{Installation, POSTS, Redis, Stores, eventually};
use reqwest::Method;
use serde_json::json;

use super::{EDGE, measures, scrape};
use crate::access::{as_user, with_secret};
use crate::crowd::answered;
use crate::jobs::{self, like_all};
use crate::outages::{Links, Neighbour, on_redis, statistic};
use crate::residency::stock;
use crate::status::shows;
use crate::toggles::write;

fn requests(key: &str, method: &str, route: &str, status: u16) -> String {
    let labels = format!(r#"key="{key}",method="{method}",route="{route}",status="{status}""#);
    format!("likes_requests_total{{{labels}}}")
}

#[tokio::test]
async fn requests_are_counted_by_template_status_and_key_and_add_no_series_of_their_own() {
    let reader = "a-token-that-can-only-read-things";
    let key = format!("[keys.reader]\ntoken = '{reader}'\nscopes = ['read']");
    let kinds = format!("{POSTS}end_users = 'own'\n{key}\n{}", with_secret(""));
    let likes = Installation::shared().kinds(&kinds).start().await;
    let api = likes.api(0);
    stock(&likes, 1..=20, 1).await;
    for n in 1..=20 {
        api.like("post", n, n).await.ok();
        api.like(&format!("kind{n}"), n, n).await.problem(404);
        as_user(&likes, n).state("post", n, n).await.ok();
        let reader = api.with_token(Some(reader));
        reader.like("post", n, n).await.problem(403);
        let stranger = api.with_token(Some(&format!("stranger{n}")));
        stranger.like("post", n, n).await.problem(401);
        api.get(&format!("/nowhere/{n}")).await.problem(404);
        let method = Method::from_bytes(format!("VERB{n}").as_bytes()).unwrap();
        api.send(method, "/v1/batch").await.problem(405);
    }

    let series = [
        requests("test", "PUT", EDGE, 200),
        requests("test", "PUT", EDGE, 404),
        requests("(end user)", "GET", EDGE, 200),
        requests("reader", "PUT", EDGE, 403),
        requests("(none)", "PUT", EDGE, 401),
        requests("(none)", "(other)", "(other)", 404),
        requests("(none)", "(other)", "(other)", 405),
    ];
    let timed = format!(r#"likes_request_duration_seconds_count{{method="PUT",route="{EDGE}"}}"#);
    let mut expected: Vec<_> = series.iter().map(|one| (one.as_str(), 20.0)).collect();
    expected.push((&timed, 80.0));
    expected.push((r#"likes_cold_loads_total{size="small"}"#, 20.0));
    let all = measures(&likes.apis[0], &expected).await;
    let is_probe = |name: &&String| name.contains("/readyz") || name.contains("/metrics");
    let counted = all.keys().filter(|name| name.starts_with("likes_requests"));
    assert_eq!(counted.filter(|name| !is_probe(name)).count(), series.len());
}

#[tokio::test]
async fn lag_loads_jobs_and_unreadable_messages_show_as_they_happen() {
    let mut redis = Redis::start().await.unwrap();
    let mut likes = on_redis(redis.url()).start().await;
    let api = likes.api(0);
    like_all(&api, 1..2, 0..2500).await;
    api.like("post", 2, 1).await.ok();
    api.settle().await;
    redis.wipe().await.unwrap();
    answered(|| api.like("post", 1, 9000)).await;
    api.state("post", 2, 1).await.ok();
    jobs::run(&api, json!({ "type": "suspend_users", "users": [-1] })).await;
    Neighbour::of(&likes).await.send_to_ledger(b"what").await;
    let unreadable = ("likes_ledger_unreadable_messages_total", 1.0);
    let consumer = measures(&likes.consumers[0], &[unreadable]).await;
    assert!(consumer["likes_ledger_commit_duration_seconds_count"] > 0.0);
    assert!(consumer[r#"likes_sink_rounds_total{result="written",sink="post.like.column"}"#] > 0.0);
    api.settle().await;

    let mut lock = likes.database.begin().await.unwrap();
    let rows = sqlx::query("SELECT FROM posts FOR UPDATE");
    rows.execute(&mut *lock).await.unwrap();
    api.like("post", 1, 9001).await.ok();
    let waiting = (r#"likes_sink_pending_items{sink="post.like.column"}"#, 1.0);
    measures(&likes.apis[0], &[waiting]).await;
    likes.consumers[0].stop().await;
    like_all(&api, 1..2, 5000..5030).await;
    let expected = [
        (r#"likes_backlog_writes{partition="0"}"#, 30.0),
        (r#"likes_cold_loads_total{size="large"}"#, 1.0),
        ("likes_cold_reads_total", 1.0),
        (r#"likes_jobs_ended_total{state="done"}"#, 1.0),
        ("likes_jobs_running", 0.0),
        ("likes_set_aside_messages", 1.0),
    ];
    let all = measures(&likes.apis[0], &expected).await;
    assert!(all[r#"likes_sink_lag_seconds{sink="post.like.column"}"#] > 0.0);
    assert!(all[r#"likes_batch_size_sum{queue="write"}"#] >= 2532.0);
    eventually("the ledger's lag", || async {
        let all = scrape(&likes.apis[0]).await;
        (all[r#"likes_ledger_lag_seconds{partition="0"}"#] > 0.0).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_scrape_answers_while_each_store_is_away_and_leaves_out_what_it_cannot_know() {
    let mut links = Links::to(&Stores::shared()).await;
    let likes = links.install().await;
    let (api, service) = (likes.api(0), &likes.apis[0]);
    api.like("post", 1, 1).await.ok();
    api.settle().await;

    links.postgres.silence();
    let away = (r#"likes_store_up{store="postgres"}"#, 0.0);
    measures(service, &[away]).await;
    answered(|| api.like("post", 1, 2)).await;
    let all = eventually("the backlog", || async {
        let all = scrape(service).await;
        (all.get(r#"likes_backlog_writes{partition="0"}"#) >= Some(&1.0)).then_some(all)
    });
    let unknown = ["likes_sink_", "likes_jobs_running", "likes_set_aside"];
    for name in all.await.keys() {
        assert!(!unknown.iter().any(|one| name.starts_with(one)), "{name}");
    }
    links.postgres.restore().await.unwrap();
    shows(&api, json!({ "/stores/postgres/state": "up" })).await;

    links.broker.cut().await;
    answered(|| api.like("post", 1, 3)).await;
    let degraded = r#"likes_partition_state{partition="0",state="degraded"}"#;
    let away = (r#"likes_store_up{store="rabbitmq"}"#, 0.0);
    measures(service, &[away, (degraded, 1.0)]).await;

    links.redis.cut().await;
    let away = (r#"likes_store_up{store="redis"}"#, 0.0);
    let all = measures(service, &[away]).await;
    assert!(!all.keys().any(|name| name.contains("resident_items")));
    assert!(!all.contains_key(degraded));
    let refused = r#"likes_unavailable_total{cause="redis"}"#;
    let before = all.get(refused).unwrap_or(&0.0);
    shows(&api, json!({ "/partitions/0/state": "away" })).await;
    api.batch(&vec![write("post", 1, 1, true); 5]).await.ok();
    measures(service, &[(refused, before + 5.0)]).await;
    assert!(!scrape(&likes.consumers[0]).await.is_empty());
}

#[tokio::test]
async fn a_flood_of_scrapes_asks_the_stores_at_most_every_two_seconds() {
    let redis = Redis::start().await.unwrap();
    let likes = on_redis(redis.url()).start().await;
    let asked = || statistic(&redis, "cmdstat_hlen:calls=");
    let (before, started) = (asked().await, std::time::Instant::now());
    for _ in 0..10 {
        join_all((0..30).map(|_| scrape(&likes.apis[0]))).await;
    }
    let asked = asked().await - before;
    let most = 1 + started.elapsed().as_secs() / 2;
    assert!((1..=most).contains(&asked), "{asked} of at most {most}");
}

#[tokio::test]
async fn metrics_can_be_turned_off() {
    let mut likes = Installation::shared()
        .setting("metrics = false")
        .start()
        .await;
    likes.api(0).like("post", 1, 1).await.ok();
    for service in likes.services() {
        let reply = service.api().get("/metrics").await;
        assert!(reply.status == 404 && reply.text.contains("`metrics`"));
    }
}
