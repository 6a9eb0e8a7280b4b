//! Keys: their scopes and kinds, and that their tokens stay secret.

use like_testkit::{Api, Installation};
use reqwest::Method;
use serde_json::json;

use crate::toggles::write;

const EDGE: &str = "/v1/items/post/1/like/7";

pub fn token(name: &str) -> String {
    format!("{name}-0123456789abcdef0123456789abcdef")
}

async fn installation() -> Installation {
    let mut config = "[kinds.post.actions.like]\n[kinds.photo.actions.like]\n".to_owned();
    for scope in ["read", "write", "admin"] {
        config += &format!(
            "[keys.{scope}]\ntoken = {:?}\nscopes = [{scope:?}]\n",
            token(scope)
        );
    }
    config += &format!(
        "[keys.posts]\ntoken = {:?}\nscopes = ['read', 'write']\nkinds = ['post']\n",
        token("posts"),
    );
    Installation::shared().kinds(&config).prepare().await
}

/// The statuses of the routes that read, of those that write, and of the admin's.
async fn statuses(api: &Api) -> ([u16; 3], [u16; 3], u16) {
    let lookup = json!({ "items": [{ "kind": "post", "id": 1 }] });
    let reads = [
        api.get(EDGE).await,
        api.get("/v1/items/post?ids=1&user=7").await,
        api.post("/v1/lookup", &lookup).await,
    ];
    let writes = [
        api.send(Method::PUT, EDGE).await,
        api.send(Method::DELETE, EDGE).await,
        api.post(
            "/v1/batch",
            &json!({ "writes": [write("post", 1, 7, true)] }),
        )
        .await,
    ];
    let status = |reply: like_testkit::Reply| {
        let status = reply.status;
        if status == 401 {
            assert!(
                reply
                    .header("www-authenticate")
                    .is_some_and(|value| value.starts_with("Bearer"))
            );
        }
        if status != 200 {
            reply.problem(status);
        }
        status
    };
    (
        reads.map(status),
        writes.map(status),
        status(api.get("/v1/status").await),
    )
}

#[tokio::test]
async fn without_the_right_token_every_route_but_the_probes_is_a_401() {
    let mut likes = installation().await;
    likes.start().await;
    let (api, right) = (likes.api(0), &likes.token);

    let wrong = [
        token("unknown"),
        right[..right.len() - 1].to_owned(),
        format!("{right}0"),
    ];
    for token in wrong.iter().map(|token| Some(token.as_str())).chain([None]) {
        let stranger = api.with_token(token);
        assert_eq!(
            statuses(&stranger).await,
            ([401; 3], [401; 3], 401),
            "{token:?}"
        );
        // Not a 404, which would tell which kinds exist.
        stranger.like("comment", 1, 7).await.problem(401);
        assert!(stranger.is_ok("/healthz").await && stranger.is_ok("/readyz").await);
    }
    assert_eq!(api.status().await["accepted"], 0);
}

#[tokio::test]
async fn no_scope_implies_another() {
    let mut likes = installation().await;
    likes.start().await;
    let with = |scope| likes.api(0).with_token(Some(&token(scope)));

    assert_eq!(statuses(&with("read")).await, ([200; 3], [403; 3], 403));
    assert_eq!(statuses(&with("admin")).await, ([403; 3], [403; 3], 200));
    assert_eq!(likes.api(0).status().await["accepted"], 0);
    assert_eq!(statuses(&with("write")).await, ([403; 3], [200; 3], 403));
}

#[tokio::test]
async fn a_key_for_one_kind_reaches_no_other() {
    let mut likes = installation().await;
    likes.start().await;
    let api = likes.api(0).with_token(Some(&token("posts")));

    assert_eq!(statuses(&api).await, ([200; 3], [200; 3], 403));
    api.like("photo", 1, 7).await.problem(403);
    api.state("photo", 1, 7).await.problem(403);
    api.feed("photo", &[1], 7).await.problem(403);
    let mixed = json!({ "items": [{ "kind": "post", "id": 1 }, { "kind": "photo", "id": 1 }] });
    api.post("/v1/lookup", &mixed).await.problem(403);
    let batch = api
        .batch(&[write("photo", 1, 7, true), write("post", 2, 7, true)])
        .await
        .ok();
    assert_eq!(batch["results"][0]["error"]["status"], 403);
    assert_eq!(batch["results"][1]["count"], 1);
    assert_eq!(likes.api(0).state("photo", 1, 7).await.ok()["count"], 0);
}

#[tokio::test]
async fn no_token_is_logged_or_echoed_even_at_the_most_detailed_level() {
    let mut likes = installation().await;
    for service in likes.services() {
        service.env(
            "RUST_LOG",
            "trace,actix_server=trace,lapin=trace,sqlx=trace",
        );
    }
    likes.start().await;

    let tokens = [likes.token.clone(), token("read"), token("unknown")];
    let mut said = String::new();
    for token in &tokens {
        let api = likes.api(0).with_token(Some(token));
        for path in [EDGE, "/v1/items/post/first/like/7"] {
            said += &api.send(Method::PUT, path).await.text;
        }
        said += &api.get("/v1/status").await.text;
    }
    likes.stop().await;
    for service in likes.services() {
        assert!(service.log().contains("TRACE"));
        said += &service.log();
    }
    for token in &tokens {
        assert!(!said.contains(token), "{token} was given away");
    }
}

#[tokio::test]
async fn with_no_credentials_the_api_refuses_to_start_and_says_how_to_make_one() {
    let mut likes = Installation::shared().prepare().await;
    let key = format!(
        "[keys.test]\ntoken = {:?}\nscopes = [\"read\", \"write\", \"admin\"]\n",
        likes.token
    );
    likes.edit_config(&key, "");

    let said = likes.apis[0].refusal().await;
    assert!(
        said.contains("openssl rand") && said.contains("[keys."),
        "{said}"
    );

    // Following its advice is enough, and counter-consumer needs no key.
    likes.apis[0]
        .env("LIKES_KEYS__BACKEND__TOKEN", token("backend"))
        .env("LIKES_KEYS__BACKEND__SCOPES", "read,write");
    likes.start().await;
    likes
        .api(0)
        .with_token(Some(&token("backend")))
        .like("post", 1, 7)
        .await
        .ok();
}
