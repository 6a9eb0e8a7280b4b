//! Ids keep their meaning from the request to the column and the events.

use std::collections::BTreeMap;

use like_testkit::{Installation, POSTS, RawCall, encode, eventually_eq};
use reqwest::Method;
use serde_json::{Value, json};

use crate::toggles::{raw_write, state, write, written};

/// Posts, and users, whose ids are of this type.
async fn installation(ids: &str, key_type: &str) -> Installation {
    Installation::shared()
        .partitions(4)
        .setting(&format!("user_ids = {ids:?}"))
        .kinds(&POSTS.replace("\"int\"", &format!("{ids:?}")))
        .tables(&format!(
            "CREATE TABLE posts (id {key_type} PRIMARY KEY, like_count bigint)"
        ))
        .start()
        .await
}

async fn column(likes: &Installation) -> BTreeMap<String, u64> {
    let query =
        sqlx::query_as("SELECT id::text, like_count FROM posts WHERE like_count IS NOT NULL");
    let rows: Vec<(String, i64)> = query.fetch_all(&likes.database).await.unwrap();
    rows.into_iter()
        .map(|(id, count)| (id, count.cast_unsigned()))
        .collect()
}

#[tokio::test]
async fn an_int_beyond_2_to_the_53_keeps_its_digits_everywhere() {
    let likes = installation("int", "bigint").await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    let (id, rounded) = (9_007_199_254_740_993_i64, 9_007_199_254_740_992_i64);
    let ids = [id, i64::MAX, i64::MIN];
    likes
        .sql(&format!(
            "INSERT INTO posts SELECT unnest(ARRAY{ids:?} || {rounded})"
        ))
        .await;

    for id in ids {
        assert_eq!(api.like("post", id, id).await.ok(), written(true, true, 1));
        let as_number = json!({ "writes": [raw_write("post", id, id, true)] });
        let as_number = api.post("/v1/batch", &as_number).await.ok();
        assert_eq!(as_number["results"][0], written(true, false, 1));
        assert_eq!(
            api.feed("post", &[id], id).await.ok()["items"][0]["id"],
            id.to_string()
        );
    }
    assert_eq!(
        api.like("post", format!("+00{id}"), format!("0{id}"))
            .await
            .ok(),
        written(true, false, 1)
    );
    assert_eq!(api.state("post", id, rounded).await.ok(), state(false, 1));
    assert_eq!(api.state("post", rounded, id).await.ok(), state(false, 0));

    api.settle().await;
    let counts = BTreeMap::from(ids.map(|id| (id.to_string(), 1)));
    assert_eq!(column(&likes).await, counts);
    eventually_eq(counts, || async { subscriber.counts("post.like") }).await;
    eventually_eq(3, || async { subscriber.changes("post.like").len() }).await;
    for change in subscriber.changes("post.like") {
        assert!(
            ids.map(|id| json!(id.to_string()))
                .contains(&change["item"]),
            "{change}"
        );
        assert_eq!(change["user"], change["item"]);
    }
}

#[tokio::test]
async fn every_spelling_of_a_uuid_is_one_id() {
    let likes = installation("uuid", "uuid").await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    let id = "67e55044-10b1-426f-9247-bb680e5fe0c8";
    likes
        .sql(&format!("INSERT INTO posts VALUES ('{id}')"))
        .await;

    let spellings = [
        id.to_uppercase(),
        id.replace('-', ""),
        format!("{{{id}}}"),
        format!("urn:uuid:{id}"),
    ];
    for (n, spelling) in spellings.iter().enumerate() {
        assert_eq!(
            api.like("post", spelling, spelling).await.ok(),
            written(true, n == 0, 1)
        );
    }
    api.like("post", 42, id).await.problem(400);
    api.like("post", id, 7).await.problem(400);

    api.settle().await;
    let counts = BTreeMap::from([(id.to_owned(), 1)]);
    assert_eq!(column(&likes).await, counts);
    eventually_eq(counts, || async { subscriber.counts("post.like") }).await;
    eventually_eq(1, || async { subscriber.changes("post.like").len() }).await;
    assert_eq!(subscriber.changes("post.like")[0]["user"], id);
}

/// Neighbours here would fall together if anything decoded twice, trimmed, folded case, split on a
/// separator, or took an id for syntax or for a marker.
const AWKWARD: &[&str] = &[
    "a",
    "A",
    " a",
    "a ",
    "a b",
    "a+b",
    "a%20b",
    "a/b",
    "a%2Fb",
    "a%252Fb",
    "%",
    "100%",
    "a:b",
    "a:",
    ":",
    "like:a",
    "{0}",
    "{}",
    "}{",
    "a,b",
    ",",
    "a?b#c",
    "a&user=b",
    "点赞",
    "👍",
    "👍🏽",
    "e\u{301}",
    "é",
    "7",
    "007",
    "7.0",
    "0",
    "-",
    "*",
    " ",
    "me",
    "null",
    "NULL",
    "\\N",
    "\\",
    "\\.",
    "\"",
    "'",
    "it's \"quoted\"",
];

#[tokio::test]
async fn awkward_text_ids_are_each_one_id_with_one_count() {
    let likes = installation("text", "text").await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    let longest = "é".repeat(256);
    let ids: Vec<&str> = AWKWARD.iter().copied().chain([longest.as_str()]).collect();
    let insert = sqlx::query("INSERT INTO posts SELECT unnest($1::text[])").bind(&ids);
    insert.execute(&likes.database).await.unwrap();

    // Each id is an item, and a user of the item "a", first in a path and then in a body.
    let mut counts = BTreeMap::new();
    for (n, &id) in (1..).zip(&ids) {
        assert_eq!(
            api.like("post", "a", id).await.ok(),
            written(true, true, n),
            "{id:?}"
        );
        counts.insert(id.to_owned(), 1);
    }
    for &id in &ids[1..] {
        assert_eq!(
            api.like("post", id, id).await.ok(),
            written(true, true, 1),
            "{id:?}"
        );
    }
    counts.insert("a".to_owned(), ids.len() as u64);
    let again: Vec<_> = ids.iter().map(|&id| write("post", id, id, true)).collect();
    let unchanged: Value = ids
        .iter()
        .map(|&id| written(true, false, counts[id]))
        .collect();
    assert_eq!(api.batch(&again).await.ok()["results"], unchanged);

    let item = |&id: &&str| json!({ "id": id, "counts": { "like": counts[id] }, "active": { "like": id == "a" || id == "a,b" } });
    let page: Value = ids.iter().map(item).collect();
    let all = Vec::from_iter(ids.iter().map(encode)).join(",");
    let feed = format!("/v1/items/post?ids={all}&user=a%2Cb");
    assert_eq!(api.get(&feed).await.ok()["items"], page);

    api.settle().await;
    assert_eq!(column(&likes).await, counts);
    eventually_eq(counts, || async { subscriber.counts("post.like") }).await;
}

/// Likes a post with its id unencoded in the path. By hand, because an HTTP client would encode it.
async fn like_raw(likes: &Installation, id: &str) -> Vec<u16> {
    let request = format!(
        "PUT /v1/items/post/{id}/like/7 HTTP/1.1\r\nHost: likes\r\n\
         Authorization: Bearer {}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n",
        likes.token,
    );
    let call = RawCall::new(request);
    call.to(likes.apis[0].address()).await.unwrap()
}

async fn assert_raw_and_encoded_are_one_id(likes: &Installation, id: &str) {
    assert_eq!(like_raw(likes, id).await, [200], "{id}");
    let encoded = likes.api(0).like("post", id, 7).await;
    assert_eq!(encoded.ok(), written(true, false, 1), "{id}");
}

#[tokio::test]
async fn raw_and_encoded_punctuation_in_a_path_are_one_id() {
    let likes = installation("text", "text").await;
    let api = likes.api(0);

    for id in ["a:b,c+d", "{0}"] {
        assert_raw_and_encoded_are_one_id(&likes, id).await;
    }
    api.send(Method::PUT, "/v1/items/post/%61%3a%62/like/%37")
        .await
        .ok();
    assert_eq!(api.state("post", "a:b", 7).await.ok(), state(true, 1));
}

#[tokio::test]
async fn chinese_and_emoji_are_one_id_encoded_in_a_path_and_raw_in_json() {
    let likes = installation("text", "text").await;
    let api = likes.api(0);

    // A URI is ASCII, so unencoded they are not HTTP, and must not make a second id.
    assert_eq!(like_raw(&likes, "点赞👍").await, [400]);
    assert_eq!(api.status().await["accepted"], 0);

    assert_eq!(
        api.like("post", "点赞👍", 7).await.ok(),
        written(true, true, 1)
    );
    let raw = api.batch(&[write("post", "点赞👍", 7, true)]).await.ok();
    assert_eq!(raw["results"][0], written(true, false, 1));
}

#[tokio::test]
async fn text_that_is_no_id_is_refused() {
    let likes = installation("text", "text").await;
    let api = likes.api(0);

    for id in ["a\0b", "a\nb", "a\u{7f}", &"a".repeat(513)] {
        assert_eq!(api.like("post", id, 7).await.problem(400)["field"], "item");
        assert_eq!(
            api.like("post", "a", id).await.problem(400)["field"],
            "user"
        );
        api.feed("post", &[id], 7).await.problem(400);
        let results = api.batch(&[write("post", id, 7, true)]).await.ok();
        assert_eq!(results["results"][0]["error"]["status"], 400);
    }
    // Bytes that are not UTF-8 must not all become one replacement character.
    api.send(Method::PUT, "/v1/items/post/%FF/like/7")
        .await
        .problem(400);
    api.get("/v1/items/post?ids=%FF").await.problem(400);
    api.get("/v1/items/post?ids=a&user=%FF").await.problem(400);
    assert_eq!(api.status().await["accepted"], 0);
}
