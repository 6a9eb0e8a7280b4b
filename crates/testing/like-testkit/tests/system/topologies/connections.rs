//! How many connections a service holds, and for how long.

use std::time::Duration;

use like_testkit::{Api, Installation, Service, eventually};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::crowd::answered;
use crate::status::logs;

const LOW_LIMIT: usize = 200;
/// Less than the default `keep_alive`, so that no test passes because idle connections expired.
const WAIT: Duration = Duration::from_secs(60);

/// Sends a probe on a new connection. Returns the connection, and whether the service keeps it.
async fn probe(service: &Service) -> (TcpStream, bool) {
    let mut stream = TcpStream::connect(service.address()).await.unwrap();
    let request = b"GET /healthz HTTP/1.1\r\nHost: likes\r\n\r\n";
    stream.write_all(request).await.unwrap();
    let mut reply = String::new();
    while !reply.ends_with("ok\n") {
        let mut bytes = Vec::new();
        let read = timeout(WAIT, stream.read_buf(&mut bytes)).await;
        assert_ne!(read.expect("the probe hangs").unwrap(), 0, "{reply}");
        reply += std::str::from_utf8(&bytes).unwrap();
    }
    (stream, !reply.contains("connection: close"))
}

/// Sends this many probes, and returns the connections that stay open.
async fn hold_connections(service: &Service, probes: usize) -> Vec<TcpStream> {
    let mut open = Vec::new();
    for _ in 0..probes {
        let (stream, is_kept) = probe(service).await;
        open.extend(is_kept.then_some(stream));
    }
    open
}

#[tokio::test]
async fn both_services_raise_a_low_soft_limit_on_open_files() {
    let mut likes = Installation::shared().prepare().await;
    for service in likes.services() {
        service.limit_open_files(LOW_LIMIT, 4 * LOW_LIMIT);
    }
    likes.start().await;

    if cfg!(target_os = "linux") {
        for service in likes.services() {
            let limits = std::fs::read_to_string(format!("/proc/{}/limits", service.pid()));
            let limits = limits.unwrap();
            let files = limits.split("Max open files").nth(1).unwrap();
            let soft_and_hard: Vec<_> = files.split_whitespace().take(2).collect();
            assert_eq!(soft_and_hard, ["800", "800"]);
        }
    }
    let open = hold_connections(&likes.apis[0], LOW_LIMIT + 20).await;
    assert_eq!(open.len(), LOW_LIMIT + 20);
    likes.api(0).like("post", 1, 7).await.ok();
}

#[tokio::test]
async fn at_the_hard_limit_on_open_files_new_callers_are_served_without_keep_alive() {
    let mut likes = Installation::shared().prepare().await;
    for service in likes.services() {
        service.limit_open_files(LOW_LIMIT, LOW_LIMIT);
    }
    likes.start().await;

    let open = hold_connections(&likes.apis[0], LOW_LIMIT + 20).await;
    assert!((1..LOW_LIMIT).contains(&open.len()), "{}", open.len());
    logs(&likes.apis[0], &["hard limit on open files"]).await;
    let held = hold_connections(&likes.consumers[0], LOW_LIMIT + 20).await;
    assert!(held.is_empty());

    // The list needs a new connection to Postgres, for which a file must be left.
    let newcomer = Api::new(likes.apis[0].url().into(), Some(&likes.token));
    newcomer.like("post", 1, 7).await.ok();
    answered(|| newcomer.totals(7)).await;

    drop(open);
    eventually("keep-alive to return", || async {
        probe(&likes.apis[0]).await.1.then_some(())
    })
    .await;
}

#[tokio::test]
async fn keep_alive_sets_how_long_an_idle_connection_stays_open() {
    let mut likes = Installation::shared().prepare().await;
    likes.apis[0].env("LIKES_KEEP_ALIVE", "1s").start().await;
    let (mut stream, is_kept) = probe(&likes.apis[0]).await;
    assert!(is_kept);
    let closed = timeout(WAIT, stream.read(&mut [0])).await;
    assert_eq!(closed.expect("the connection stays open").unwrap(), 0);

    likes.apis[0].kill().await;
    let refusal = likes.apis[0].env("LIKES_KEEP_ALIVE", "0s").refusal().await;
    assert!(refusal.contains("keep_alive: must be from"), "{refusal}");
}
