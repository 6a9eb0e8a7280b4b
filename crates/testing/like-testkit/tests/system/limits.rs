//! Callers that send too much, or too slowly, are refused and cut off, and hold up nobody else.

use futures_util::future::join_all;
use futures_util::stream::{FuturesUnordered, StreamExt};
use like_testkit::{Api, Installation, RawCall, Reply};
use reqwest::Method;

const PUBLIC: &str = "[kinds.post]\nids = 'text'\nactions.like = { end_users = 'public' }";
const CHUNKED: &str = "Transfer-Encoding: chunked";
const MAX_BODY: usize = 4 << 20;
const HEALTH: &str = "GET /healthz HTTP/1.1\r\nHost: likes\r\n";

async fn expect(likes: &Installation, cases: &[(&str, RawCall, &[u16])]) {
    let address = likes.apis[0].address();
    let calls = cases.iter().map(async |(name, call, statuses)| {
        assert_eq!(call.to(address).await.expect(name), *statuses, "{name}");
    });
    join_all(calls).await;
}

async fn lookup_of(api: &Api, bytes: usize) -> Reply {
    let body = r#"{"items":[{"kind":"post","id":"1"}]}"#;
    let body = " ".repeat(bytes - body.len()) + body;
    let request = api.request(Method::POST, "/v1/lookup").body(body);
    Reply::to(request).await.unwrap()
}

#[tokio::test]
async fn input_past_a_limit_is_refused_without_waiting_for_its_end_or_being_logged() {
    let likes = Installation::shared().kinds(PUBLIC).start().await;
    let url = |bytes: usize| {
        let url = format!("/healthz?{}", "a".repeat(bytes - "/healthz?".len()));
        RawCall::new(format!(
            "GET {url} HTTP/1.1\r\nHost: likes\r\nConnection: close\r\n\r\n"
        ))
    };
    let headers = |count: usize| {
        let more = "A: b\r\n".repeat(count - 2);
        RawCall::new(format!("{HEALTH}{more}Connection: close\r\n\r\n"))
    };
    let head = |bytes: usize, end: &str| {
        let start = format!("{HEALTH}Connection: close\r\nA: ");
        RawCall::new(start.clone() + &"b".repeat(bytes - start.len() - end.len()) + end)
    };
    let declared = |bytes: u64| RawCall::lookup(None, &format!("Content-Length: {bytes}"));
    let chunked = RawCall::lookup(None, CHUNKED);
    let whole = format!("c\r\n{{\"items\":[]}}\r\n0\r\n\r\n{HEALTH}Connection: close\r\n\r\n");
    let asks = "Expect: 100-continue\r\nConnection: close\r\nContent-Length";
    let asking = RawCall::lookup(None, &format!("{asks}: 12")).once_answered(r#"{"items":[]}"#);
    let declared_asking = RawCall::lookup(None, &format!("{asks}: {}", MAX_BODY + 1));
    #[rustfmt::skip]
    let cases: &[(_, _, &[u16])] = &[
        ("the longest URL", url(65_534), &[200]),
        ("a longer URL", url(65_535), &[400]),
        ("a URL longer than a head", url(200_000), &[431]),
        ("the most headers", headers(96), &[200]),
        ("more headers", headers(97), &[431]),
        ("the longest head", head(128 << 10, "\r\n\r\n"), &[200]),
        ("a longer head", head(128 << 10, ""), &[431]),
        ("a long body, not sent", declared(MAX_BODY as u64 + 1), &[413]),
        ("an enormous body, not sent", declared(i64::MAX as u64), &[413]),
        ("chunks that end, and a next request", chunked.clone().and(whole), &[200, 200]),
        ("a body that asks first", asking, &[100, 200]),
        ("a long body that asks first", declared_asking, &[100, 413]),
        ("chunks without end", chunked.pouring(), &[413]),
        ("the same with a bad key", RawCall::lookup(Some("bad"), CHUNKED).pouring(), &[401]),
    ];
    expect(&likes, cases).await;

    let api = likes.api(0);
    api.like("post", "é".repeat(256), 7).await.ok();
    api.like("post", "é".repeat(256) + "e", 7)
        .await
        .problem(400);
    let item = serde_json::json!({ "kind": "post", "id": "\u{7f}".repeat(MAX_BODY / 2) });
    let refused = api
        .post("/v1/lookup", &serde_json::json!({ "items": [item] }))
        .await;
    assert!(refused.text.len() < 1000);
    assert_eq!(refused.problem(400)["field"], "items[0].id");
    api.get("/v1/items/post/1/like?limit=1000").await.ok();
    api.get("/v1/items/post/1/like?limit=1001")
        .await
        .problem(400);
    let log = likes.apis[0].log();
    assert!(!log.contains("ERROR"), "{log}");
}

#[tokio::test]
async fn a_slow_caller_is_refused_and_cut_off_however_it_keeps_sending() {
    let likes = Installation::shared().kinds(PUBLIC).start().await;
    let slow_head = |before: &str| RawCall::new(format!("{before}{HEALTH}A: ")).dripping("b");
    let slow_chunks = |call: RawCall| call.dripping("1\r\n \r\n");
    let sized = RawCall::lookup(None, "Content-Length: 100000");
    #[rustfmt::skip]
    let cases: &[(_, _, &[u16])] = &[
        ("nothing", RawCall::new(""), &[]),
        ("a head", slow_head(""), &[408]),
        ("a second head", slow_head(&format!("{HEALTH}\r\n")), &[200, 408]),
        ("no body", sized.clone(), &[408]),
        ("a body", sized.dripping(" "), &[408]),
        ("chunks", slow_chunks(RawCall::lookup(None, CHUNKED)), &[408]),
        ("chunks with a bad key", slow_chunks(RawCall::lookup(Some("bad"), CHUNKED)), &[401]),
        ("chunks that no route reads", slow_chunks(RawCall::new(format!("{HEALTH}{CHUNKED}\r\n\r\n"))), &[200]),
    ];
    let api = likes.api(0);
    let script = "GET /docs/swagger-ui-bundle.js HTTP/1.1\r\nHost: likes\r\n\r\n";
    let deaf = RawCall::new("").dripping(script);
    let deaf = deaf.never_reading(likes.apis[0].address());
    let (_, deaf, liked) = tokio::join!(expect(&likes, cases), deaf, api.like("post", 1, 7));
    deaf.unwrap();
    assert_eq!(liked.ok()["count"], 1);
}

#[tokio::test]
async fn strangers_who_fill_the_room_for_bodies_hold_up_no_key_and_no_small_body() {
    let likes = Installation::shared().kinds(PUBLIC).start().await;
    let (backend, stranger) = (likes.api(0), likes.api(0).with_token(None));
    let stalled = RawCall::lookup(None, &format!("Content-Length: {MAX_BODY}"));
    let stalled = stalled.and(vec![b' '; MAX_BODY - 1]);
    let calls = (0..8).map(|_| stalled.to(likes.apis[0].address()));
    let mut calls: FuturesUnordered<_> = calls.collect();

    // There is room for four.
    for _ in 0..4 {
        assert_eq!(calls.next().await.unwrap().unwrap(), [503]);
    }
    lookup_of(&backend, MAX_BODY).await.ok();
    lookup_of(&stranger, 8 << 10).await.ok();

    while let Some(statuses) = calls.next().await {
        assert!(matches!(statuses.unwrap()[..], [408 | 503]));
    }
    for _ in 0..5 {
        lookup_of(&stranger, MAX_BODY).await.ok();
    }
}

#[tokio::test]
async fn strangers_who_stall_in_long_heads_are_cut_off_and_hold_up_no_usual_request() {
    let likes = Installation::shared().kinds(PUBLIC).start().await;
    let stalled = RawCall::new(format!("{HEALTH}A: ")).and(vec![b'b'; 100 << 10]);
    let calls = join_all((0..150).map(|_| stalled.to(likes.apis[0].address())));

    let api = likes.api(0);
    let (calls, liked) = tokio::join!(calls, api.like("post", 1, 7));
    liked.ok();
    for statuses in calls {
        assert_eq!(statuses.unwrap(), [408]);
    }
    let whole = stalled.clone().and("\r\nConnection: close\r\n\r\n");
    expect(&likes, &[("a long head", whole, &[200])]).await;
}

#[tokio::test]
async fn no_part_of_one_request_is_taken_for_another() {
    let likes = Installation::shared().kinds(PUBLIC).start().await;
    let last = format!("{HEALTH}Connection: close\r\n\r\n");
    let after = |first: &str| RawCall::new(format!("{first}{last}"));
    let malformed = RawCall::lookup(None, CHUNKED).and(format!("X0\r\n\r\n{last}"));
    let unread = format!("{HEALTH}Content-Length: {}\r\n\r\n{last}", last.len());
    let bad_key = RawCall::lookup(Some("bad"), "Content-Length: 2").and(format!("{{}}{last}"));
    let two_lengths = format!("{HEALTH}Content-Length: 1\r\nContent-Length: 2\r\n\r\n");
    let offer = format!("{HEALTH}Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\n\r\n");
    let ahead = format!("{HEALTH}\r\n").repeat(500);
    #[rustfmt::skip]
    let cases: &[(_, _, &[u16])] = &[
        ("malformed chunks", malformed, &[400]),
        ("a body that no route reads", after(&unread), &[200, 200]),
        ("a body with a bad key", bad_key, &[401, 200]),
        ("two lengths", after(&two_lengths), &[400]),
        ("an offer to upgrade", RawCall::new(offer), &[200]),
        ("a stray line break", after(&format!("{HEALTH}\r\n\r\n")), &[200, 200]),
        ("requests sent ahead", after(&ahead), &[200; 501]),
    ];
    expect(&likes, cases).await;
}
