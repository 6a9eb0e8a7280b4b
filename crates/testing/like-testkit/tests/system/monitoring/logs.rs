//! Request ids, and logs that are safe to keep and short enough to read.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use like_testkit::{Installation, Port, Process, Reply, Service, Signal, Stores, built_program};
use reqwest::Method;
use serde_json::{Value, json};
use url::Url;

use super::{EDGE, measures, scrape, with_headers};
use crate::crowd::answered;
use crate::outages::{Links, Neighbour};
use crate::status::{logs, shows};
use crate::terminal::Screen;

const ID: &str = "x-request-id";

/// Every line is a JSON object.
fn lines(service: &Service) -> Vec<Value> {
    let parse = |line| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"));
    service.log().lines().map(parse).collect()
}

fn lines_of(service: &Service, id: &str) -> Vec<Value> {
    let is_its = |line: &Value| line["span"]["request_id"] == id;
    lines(service).into_iter().filter(is_its).collect()
}

#[tokio::test]
async fn a_request_id_is_the_callers_or_a_new_one_and_is_in_the_reply_the_problem_and_the_log() {
    let mut likes = Installation::shared().prepare().await;
    likes.apis[0].env("RUST_LOG", "requests=debug");
    likes.start().await;
    let api = likes.api(0);
    let like = async |user: &str, id: &str| {
        let path = format!("/v1/items/post/7654321/like/{user}");
        with_headers(&api, Method::PUT, &path, &[(ID, id)]).await
    };

    let given = ["abc-123", r#"","level":"ERROR\"#, &"x".repeat(128)];
    for id in given {
        assert_eq!(like("1234567", id).await.header(ID), Some(id));
        assert_eq!(like("annabel", id).await.problem(400)["request_id"], id);
    }
    let mut made = BTreeSet::new();
    for unfit in ["", "a b", "a\tb", "é", &"x".repeat(129)] {
        let reply = like("annabel", unfit).await;
        let id = reply.header(ID).unwrap().to_owned();
        assert!(id.len() == 32 && id.chars().all(|c| c.is_ascii_hexdigit()));
        assert_eq!(reply.problem(400)["request_id"], id);
        assert!(made.insert(id));
    }
    let lost = api.get("/nowhere").await;
    assert_eq!(lost.header(ID), lost.body["request_id"].as_str());
    let job = api.request(Method::POST, "/v1/jobs").header(ID, "the-job");
    let job = job.json(&json!({ "type": "erase_users", "users": [1234567] }));
    assert_eq!(Reply::to(job).await.unwrap().status, 202);
    likes.stop().await;

    let service = &likes.apis[0];
    for id in given {
        let fields = |line: &Value| json!([line["status"], line["route"], line["key"]]);
        let logged: Vec<_> = lines_of(service, id).iter().map(fields).collect();
        assert_eq!(
            json!(logged),
            json!([[200, EDGE, "test"], [400, EDGE, "test"]])
        );
    }
    assert!(made.iter().all(|id| lines_of(service, id).len() == 1));
    let started = &lines_of(service, "the-job")[0];
    assert_eq!(started["message"], "started erase_users");
    for id in ["7654321", "1234567", "annabel"] {
        let quotes = |line: &Value| {
            line.to_string()
                .split(['"', '/', ' '])
                .any(|word| word == id)
        };
        assert!(!lines(service).iter().any(quotes), "{id} is in the log");
    }
}

#[tokio::test]
async fn an_outage_under_load_is_a_few_lines_one_with_a_requests_id() {
    let mut links = Links::to(&Stores::shared()).await;
    let mut likes = links.install().await;
    // As many set it. The client libraries must stay quiet all the same.
    likes.stop().await;
    for service in likes.services() {
        service.env("RUST_LOG", "info");
    }
    likes.start().await;
    let (api, started) = (likes.api(0), std::time::Instant::now());
    let mut seen = likes.services().map(|one| lines(one).len()).sum::<usize>();
    for user in 0..200 {
        answered(|| api.like("post", 1, user)).await;
    }
    let neighbour = Neighbour::of(&likes).await;
    for _ in 0..200 {
        neighbour.send_to_ledger(b"what").await;
    }
    shows(&api, json!({ "/set_aside": 200 })).await;

    links.redis.cut().await;
    links.broker.cut().await;
    links.postgres.cut().await;
    shows(&api, json!({ "/partitions/0/state": "away" })).await;
    let mut ids = BTreeSet::new();
    let failed = r#"likes_sink_rounds_total{result="failed",sink="post.like.column"}"#;
    // Until the loops that retry have had many turns too.
    while ids.len() < 2000 || scrape(&likes.consumers[0]).await[failed] < 3.0 {
        for reply in join_all((0..50).map(|user| api.like("post", 1, user))).await {
            ids.insert(reply.problem(503)["request_id"].to_string());
        }
    }
    logs(&likes.apis[0], &["WARN", "requests get 503: Redis is away"]).await;

    let is_of_outage = |line: &&Value| ids.contains(&line["span"]["request_id"].to_string());
    let named = lines(&likes.apis[0]).iter().filter(is_of_outage).count() as u64;
    let minutes = 1 + started.elapsed().as_secs() / 60;
    assert!((1..=2 * minutes).contains(&named), "{named}");
    seen = likes.services().map(|one| lines(one).len()).sum::<usize>() - seen;
    assert!(seen as u64 <= 40 * minutes, "{seen} lines");
}

#[tokio::test]
async fn no_stores_password_is_logged_or_measured_even_at_the_most_detailed_level() {
    const PASSWORD: &str = "Hunter2Hunter2";
    let with_password = |url: &str| {
        let mut url = Url::parse(url).unwrap();
        url.set_username("stranger").unwrap();
        url.set_password(Some(PASSWORD)).unwrap();
        url.to_string()
    };
    let mut links = Links::to(&Stores::shared()).await;
    let right = links.stores();
    let wrong = Stores {
        redis_url: with_password(&right.redis_url),
        amqp_url: with_password(&right.amqp_url),
        database_url: with_password(&right.database_url),
    };
    let mut likes = Installation::shared().apis(0).consumers(0).prepare().await;
    // With the ledger right, they get as far as the other two.
    let ledger_only = Stores {
        database_url: right.database_url,
        ..wrong.clone()
    };
    for stores in [&wrong, &ledger_only] {
        likes.add_api(stores);
        likes.add_consumer(stores);
    }
    for service in likes.services() {
        service.env("RUST_LOG", "trace").start().await;
    }
    logs(&likes.apis[1], &["WARN", "redis_url"]).await;
    logs(&likes.consumers[1], &["WARN", "amqp_url"]).await;
    logs(&likes.consumers[0], &["WARN", "database_url"]).await;
    let mut said = likes.api(0).get("/v1/status").await.text;
    links.postgres.cut().await;
    let away = (r#"likes_store_up{store="postgres"}"#, 0.0);
    measures(&likes.apis[1], &[away]).await;
    said += &likes.api(1).get("/v1/status").await.text;
    for service in likes.services() {
        said += &(service.api().get("/metrics").await.text + &service.log());
    }
    for secret in [PASSWORD, &likes.token] {
        assert_eq!(said.lines().find(|line| line.contains(secret)), None);
    }
}

#[tokio::test]
async fn on_a_terminal_the_log_is_for_people() {
    let likes = Installation::shared().prepare().await;
    let ((mut screen, terminal), port) = (Screen::new(), Port::reserve().unwrap());
    let mut command = built_program("like-api").unwrap();
    command
        .envs(likes.stores.variables("LIKES_"))
        .env("LIKES_CONFIG", likes.config_path())
        .env("LIKES_LISTEN", port.address().to_string())
        .env_remove("RUST_LOG")
        .stderr(terminal);
    let _api = Process::spawn(&mut command, Signal::SIGKILL).unwrap();
    drop(command);
    let shown = screen.shows("listening on").await;
    assert!(shown.contains("INFO") && !shown.contains('{'), "{shown}");
}
