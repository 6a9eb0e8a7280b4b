//! Servers that speak Redis's protocol and lack what the service relies on. A real Redis stands in
//! for each, behind a proxy that rewrites a word.

use like_testkit::{Port, Redis};
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use crate::{likectl::likectl, outages::on_redis, status::reports};

/// A word and its replacement, which has the same length.
type Rewrite = [&'static str; 2];

async fn rewriting(redis: &Redis, rewrite: Rewrite) -> (Port, String) {
    let (port, target) = (Port::reserve().unwrap(), redis.address());
    let listener = TcpListener::bind(port.address()).await.unwrap();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            tokio::spawn(async move {
                let mut server = TcpStream::connect(target).await?;
                let ((requests, to_client), (replies, to_server)) =
                    (client.split(), server.split());
                tokio::select! {
                    ended = pass(requests, to_server, rewrite) => ended,
                    ended = pass(replies, to_client, rewrite) => ended,
                }
            });
        }
    });
    let url = format!("redis://{}", port.address());
    (port, url)
}

async fn pass(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    rewrite: Rewrite,
) -> io::Result<()> {
    let [word, replacement] = rewrite.map(str::as_bytes);
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = from.read(&mut buffer).await? {
        let bytes = &mut buffer[..length];
        while let Some(at) = bytes.windows(word.len()).position(|part| part == word) {
            bytes[at..at + word.len()].copy_from_slice(replacement);
        }
        to.write_all(bytes).await?;
    }
    Ok(())
}

#[tokio::test]
async fn check_calls_a_server_unsupported_if_its_scripts_may_not_call_info() {
    let redis = Redis::start().await.unwrap();
    // No script may call SAVE, whatever its user's permissions.
    let (_port, url) = rewriting(&redis, ["'INFO', 'replication'", "'SAVE'               "]).await;
    let likes = on_redis(url).prepare().await;
    let check = likectl(&likes, "check").await.exits(1);
    let check = check.says("unsupported").says("Redis Enterprise");
    assert!(!check.stdout.contains("+info"), "{}", check.stdout);
}

#[tokio::test]
async fn a_server_that_hides_its_eviction_policy_is_unsupported() {
    let redis = Redis::start().await.unwrap();
    let (_port, url) = rewriting(&redis, ["\nmaxmemory_policy:", "\nsome_other_field:"]).await;
    let mut likes = on_redis(url).prepare().await;
    let check = likectl(&likes, "check").await.exits(1);
    check.says("unsupported").says("maxmemory_policy");

    likes.consumers[0].start().await;
    likes.apis[0].start().await;
    reports(&likes.api(0), "INFO does not show maxmemory_policy").await;
    likes.api(0).like("post", 1, 7).await.problem(503);
}
