//! A bad request gets a problem reply that names its fault, and changes nothing.

use like_testkit::{Api, Installation, Reply};
use reqwest::Method;
use serde_json::{Value, json};

use crate::toggles::{raw_write, written};

const MAX_BODY: usize = 4 << 20;

async fn post_text(api: &Api, path: &str, body: impl Into<String>) -> Reply {
    let request = api
        .request(Method::POST, path)
        .header("content-type", "application/json");
    Reply::to(request.body(body.into())).await.unwrap()
}

async fn batch(api: &Api, writes: &[Value]) -> Reply {
    api.post("/v1/batch", &json!({ "writes": writes })).await
}

#[track_caller]
fn assert_names(problem: &Value, words: &str) {
    let said = format!("{} {}", problem["field"], problem["detail"]);
    assert!(said.contains(words), "{problem} does not name {words:?}");
}

#[tokio::test]
async fn a_bad_path_or_query_is_named() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);

    for (method, path, status, named) in [
        (Method::PUT, "/v1/items/comment/1/like/7", 404, "comment"),
        (Method::PUT, "/v1/items/post/1/love/7", 404, "love"),
        (Method::PUT, "/v1/items/post/first/like/7", 400, "item"),
        (Method::PUT, "/v1/items/post/1.0/like/7", 400, "item"),
        (
            Method::PUT,
            "/v1/items/post/9223372036854775808/like/7",
            400,
            "64-bit",
        ),
        (Method::DELETE, "/v1/items/post/1/like/alice", 400, "user"),
        (Method::GET, "/v1/items/post/1/like/%00", 400, "user"),
        (Method::GET, "/v1/items/comment?ids=1", 404, "comment"),
        (Method::GET, "/v1/items/post", 400, "ids"),
        (Method::GET, "/v1/items/post?ids=1,,2", 400, "ids"),
        (Method::GET, "/v1/items/post?ids=1,second", 400, "ids"),
        (Method::GET, "/v1/items/post?ids=1&user=alice", 400, "user"),
        (
            Method::GET,
            "/v1/items/post?ids=1&actions=love",
            404,
            "love",
        ),
        (Method::GET, "/v1/items/post?ids=1&page=2", 400, "page"),
        (Method::PUT, "/v1/items/post//like/7", 400, "item"),
        (Method::GET, "/v1/nothing", 404, ""),
        (Method::GET, "/like", 404, ""),
        (Method::PATCH, "/v1/items/post/1/like/7", 405, ""),
    ] {
        let reply = api.send(method.clone(), path).await;
        assert_eq!(reply.status, status, "{method} {path}: {}", reply.text);
        assert_names(&reply.problem(status), named);
    }
    let wrong_method = api.send(Method::POST, "/v1/items/post/1/like/7").await;
    assert_eq!(wrong_method.header("allow"), Some("DELETE, GET, PUT"));
    let head = api.send(Method::HEAD, "/v1/items/post/1/like/7").await;
    assert_eq!((head.status, head.text.as_str()), (200, ""));
    assert_eq!(api.status().await["accepted"], 0);
}

#[tokio::test]
async fn a_bad_body_is_named() {
    let likes = Installation::shared().start().await;
    let api = likes.api(0);
    let good = raw_write("post", 1, 7, true);

    for (path, body, status, named) in [
        ("/v1/batch", String::new(), 400, ""),
        ("/v1/batch", "{}".to_owned(), 400, "writes"),
        ("/v1/batch", r#"{"writes":7}"#.to_owned(), 400, "writes"),
        ("/v1/batch", format!(r#"{{"writes":[{good}"#), 400, ""),
        (
            "/v1/batch",
            format!(r#"{{"writes":[{good}]}} and more"#),
            400,
            "",
        ),
        ("/v1/repair", "[]".to_owned(), 400, "object"),
        ("/v1/lookup", "{}".to_owned(), 400, "items"),
        (
            "/v1/lookup",
            r#"{"items":[{"kind":"post"}]}"#.to_owned(),
            400,
            "items[0]",
        ),
        (
            "/v1/lookup",
            r#"{"items":[{"kind":"post","id":1.5}]}"#.to_owned(),
            400,
            "items[0].id",
        ),
        (
            "/v1/lookup",
            r#"{"items":[{"kind":"post","id":"first"}]}"#.to_owned(),
            400,
            "items[0].id",
        ),
        (
            "/v1/lookup",
            r#"{"items":[{"kind":"comment","id":1}]}"#.to_owned(),
            404,
            "comment",
        ),
        (
            "/v1/lookup",
            r#"{"user":"alice","items":[{"kind":"post","id":1}]}"#.to_owned(),
            400,
            "user",
        ),
    ] {
        let reply = post_text(&api, path, &body).await;
        assert_eq!(reply.status, status, "{path} {body}: {}", reply.text);
        assert_names(&reply.problem(status), named);
    }

    // Whether one malformed write fails alone or its whole batch does, the reply says where.
    for (field, value) in [
        ("active", json!("yes")),
        ("active", json!(null)),
        ("item", json!(1.5)),
        ("item", json!(u64::MAX)),
        ("user", json!(true)),
    ] {
        let mut bad = good.clone();
        bad[field] = value;
        let reply = batch(&api, &[bad]).await;
        let problem = match reply.status {
            200 => reply.ok()["results"][0]["error"].take(),
            _ => reply.problem(400),
        };
        assert_names(&problem, field);
    }
    assert_eq!(api.status().await["accepted"], 0);
}

#[tokio::test]
async fn each_limit_admits_its_size_and_refuses_one_more() {
    let likes = Installation::shared().partitions(4).start().await;
    let api = likes.api(0);
    let ids: Vec<_> = (0..=1000).map(|n| i64::MAX - n).collect();
    let writes: Vec<_> = ids
        .iter()
        .map(|&id| raw_write("post", id, 7, true))
        .collect();
    let lookup = async |ids: &[i64]| {
        let items: Vec<_> = ids
            .iter()
            .map(|id| json!({ "kind": "post", "id": id }))
            .collect();
        api.post("/v1/lookup", &json!({ "items": items })).await
    };
    let feed = async |ids: &[i64]| {
        let ids = Vec::from_iter(ids.iter().map(i64::to_string)).join(",");
        api.get(&format!("/v1/items/post?ids={ids}&user=7")).await
    };
    let padded = |length: usize| {
        let body = json!({ "writes": [raw_write("post", 1, 7, true)] }).to_string();
        " ".repeat(length - body.len()) + &body
    };

    assert_names(&batch(&api, &writes).await.problem(400), "writes");
    assert_names(&feed(&ids).await.problem(400), "ids");
    assert_names(&lookup(&ids).await.problem(400), "items");
    post_text(&api, "/v1/batch", padded(MAX_BODY + 1))
        .await
        .problem(413);
    assert_eq!(api.status().await["accepted"], 0);

    let results = batch(&api, &writes[1..]).await.ok()["results"].take();
    assert_eq!(results, json!(vec![written(true, true, 1); 1000]));
    for page in [feed(&ids[1..]).await.ok(), lookup(&ids[1..]).await.ok()] {
        let counts = page["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|item| &item["counts"]["like"]);
        assert_eq!(counts.collect::<Vec<_>>(), [&json!(1); 1000]);
    }
    let reply = post_text(&api, "/v1/batch", padded(MAX_BODY)).await.ok();
    assert_eq!(reply["results"][0], written(true, true, 1));
}
