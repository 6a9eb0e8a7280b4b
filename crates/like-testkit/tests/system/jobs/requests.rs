use like_testkit::{Api, Installation, Stores};
use serde_json::{Value, json};

use super::done;
use crate::{outages::Links, status::refused};

const KEYS: &str = r#"
[keys.posts]
token = "posts-posts-posts-posts-posts-posts"
scopes = ["write"]
kinds = ["post"]
[keys.narrow]
token = "narrow-narrow-narrow-narrow-narrow"
scopes = ["admin"]
kinds = ["answer"]
[kinds.post.actions.like]
[kinds.answer.actions.like]
"#;

/// As a raw request, to see its status.
async fn start(api: &Api, request: Value) -> String {
    let reply = api.post("/v1/jobs", &request).await;
    let found = (reply.status, &reply.body["state"]);
    assert_eq!(found, (202, &json!("running")), "{}", reply.text);
    reply.body["id"].as_str().unwrap().into()
}

#[tokio::test]
async fn a_key_starts_and_sees_only_the_jobs_that_it_reaches_and_is_logged() {
    let likes = Installation::shared()
        .setting(super::SHORT_MARGIN)
        .kinds(KEYS)
        .start()
        .await;
    let api = likes.api(0);
    let posts = api.with_token(Some("posts-posts-posts-posts-posts-posts"));
    let narrow = api.with_token(Some("narrow-narrow-narrow-narrow-narrow"));
    let items = json!({ "type": "erase_items", "kind": "post", "items": [1] });
    let own = start(&posts, items.clone()).await;
    assert_eq!(done(&posts, &own).await["type"], "erase_items");
    narrow.post("/v1/jobs", &items).await.problem(403);
    narrow.job(&own).await.problem(403);
    for job_type in ["erase_users", "suspend_users", "restore_users"] {
        let users = json!({ "type": job_type, "users": [123454321] });
        let job = start(&api, users.clone()).await;
        for other in [&posts, &narrow] {
            other.post("/v1/jobs", &users).await.problem(403);
            other.job(&job).await.problem(403);
        }
        done(&api, &job).await;
    }
    let log = likes.apis[0].log();
    let is_logged = |what, key| {
        log.lines()
            .any(|line| line.contains(what) && line.contains(key))
    };
    assert!(
        is_logged("started erase_items", r#""key":"posts""#),
        "{log}"
    );
    assert!(
        is_logged("started suspend_users", r#""key":"test""#),
        "{log}"
    );
    assert!(!log.contains("123454321"), "{log}");
}

#[tokio::test]
async fn a_bad_job_names_its_fault() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);
    for (request, status, field) in [
        (json!({ "type": "erase", "users": [1] }), 400, "type"),
        (json!({ "type": "erase_users" }), 400, "users"),
        (json!({ "type": "erase_users", "users": [] }), 400, "users"),
        (
            json!({ "type": "erase_users", "users": [1, "ann"] }),
            400,
            "users[1]",
        ),
        (
            json!({ "type": "erase_users", "users": vec![1; 1001] }),
            400,
            "users",
        ),
        (
            json!({ "type": "erase_users", "users": [1], "kind": "post" }),
            400,
            "kind",
        ),
        (json!({ "type": "erase_items", "items": [1] }), 400, "kind"),
        (
            json!({ "type": "erase_items", "kind": "song", "items": [1] }),
            404,
            "kind",
        ),
    ] {
        assert_eq!(
            api.post("/v1/jobs", &request).await.problem(status)["field"],
            field
        );
    }
    api.get("/v1/jobs/1").await.problem(404);
    api.get("/v1/jobs/67e55044-10b1-426f-9247-bb680e5fe0c8")
        .await
        .problem(404);
    assert_eq!(api.status().await["running_jobs"], 0);
}

#[tokio::test]
async fn a_job_that_is_refused_while_redis_is_away_is_not_started() {
    let mut links = Links::to(&Stores::shared()).await;
    let likes = links.install().await;
    let api = likes.api(0);

    links.redis.cut().await;
    let request = json!({ "type": "suspend_users", "users": [7] });
    refused(api.post("/v1/jobs", &request).await, "Redis is away");
    assert_eq!(likes.ledger_rows("jobs", "true").await, 0);

    links.redis.restore().await.unwrap();
    api.settle().await;
    done(&api, &start(&api, request).await).await;
    assert_eq!(likes.ledger_rows("jobs", "true").await, 1);
}
