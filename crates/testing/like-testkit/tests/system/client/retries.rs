//! What the client sends again, when, and what becomes of a copy that it gave up on.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use like_client::wire::JobRequest;
use like_client::{Client, Edge, Error, Feed, ItemRef, Listing, Tally, Write};
use like_testkit::{Installation, PATIENCE, Proxy, eventually_eq};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;

use super::VIEWS;

/// Gives every request the same refusal, as a gateway with nothing behind it does.
struct Gateway {
    client: Client,
    arrivals: Arc<Mutex<Vec<Instant>>>,
}

impl Gateway {
    async fn start(status: u16, retry_after: &str) -> Self {
        Self::answering(status, &format!("Retry-After: {retry_after}"), "").await
    }

    async fn answering(status: u16, header: &str, body: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let arrivals = Arc::new(Mutex::new(Vec::new()));
        let noted = arrivals.clone();
        let reply = format!(
            "HTTP/1.1 {status} No\r\n{header}\r\n\
             Content-Length: {}\r\nConnection: close\r\n\r\n{body}",
            body.len()
        );
        tokio::spawn(async move {
            while let Ok((mut caller, _)) = listener.accept().await {
                noted.lock().unwrap().push(Instant::now());
                caller.read_u8().await.unwrap();
                caller.write_all(reply.as_bytes()).await.unwrap();
                let _ = caller.read_to_end(&mut Vec::new()).await;
            }
        });
        let client = Client::new(&url, "key").unwrap().with_timeout(PATIENCE);
        let client = client.with_retries(1);
        Self { client, arrivals }
    }

    /// When each try of a call arrived.
    async fn tries<T>(&self, call: impl Future<Output = Result<T, Error>>) -> Vec<Instant> {
        assert!(matches!(call.await, Err(Error::Unexpected { .. })));
        std::mem::take(&mut self.arrivals.lock().unwrap())
    }
}

#[tokio::test]
async fn only_what_a_late_copy_cannot_harm_is_sent_again() {
    let gateway = Gateway::start(502, "0").await;
    let (client, now) = (&gateway.client, SystemTime::now());
    let (edge, view) = (
        Edge::new("post", 1, "like", 7),
        Tally::new("post", 1, "view"),
    );
    let keyless = view.clone().without_key();
    let timed = Write::toggle_at(edge.clone(), true, now);
    let safe = [timed.clone(), Write::Tally(view.clone())];
    let mixed = [timed, Write::toggle(edge.clone(), false)];
    let users = vec!["7".into()];

    for tries in [
        gateway.tries(client.state(&edge)).await,
        gateway.tries(client.feed(&Feed::new("post", [1]))).await,
        gateway
            .tries(client.lookup(None, &[ItemRef::new("post", 1)]))
            .await,
        gateway.tries(client.totals(7, &Listing::new())).await,
        gateway.tries(client.toggle_at(&edge, true, now)).await,
        gateway.tries(client.tally(&view)).await,
        gateway.tries(client.batch(&safe)).await,
    ] {
        assert_eq!(tries.len(), 2);
    }
    for tries in [
        gateway.tries(client.toggle(&edge, true)).await,
        gateway.tries(client.tally(&keyless)).await,
        gateway.tries(client.batch(&mixed)).await,
        gateway
            .tries(client.batch(&[Write::Tally(keyless.clone())]))
            .await,
        gateway
            .tries(client.start_job(&JobRequest::SuspendUsers { users }))
            .await,
    ] {
        assert_eq!(tries.len(), 1);
    }
}

#[tokio::test]
async fn a_retry_waits_as_it_is_told_and_is_not_made_if_that_is_too_long_or_useless() {
    let gateway = Gateway::start(429, "1").await;
    let tries = gateway.tries(gateway.client.status()).await;
    assert!(tries[1] - tries[0] >= Duration::from_secs(1));

    for (status, retry_after) in [
        (503, "3600"),
        (503, &u64::MAX.to_string()),
        (503, "Fri, 01 Jan 2100 00:00:00 GMT"),
        (403, "0"),
    ] {
        let gateway = Gateway::start(status, retry_after).await;
        assert_eq!(gateway.tries(gateway.client.status()).await.len(), 1);
    }
}

#[tokio::test]
async fn a_problem_under_another_status_or_media_type_is_not_taken_for_the_services() {
    let body = r#"{"type":"about:blank","title":"No","status":400,"detail":"no"}"#;
    for (status, media_type, tries) in [(502, "problem+json", 2), (400, "json", 1)] {
        let header = format!("Content-Type: application/{media_type}");
        let gateway = Gateway::answering(status, &header, body).await;
        assert_eq!(gateway.tries(gateway.client.status()).await.len(), tries);
    }
}

#[tokio::test]
async fn a_first_try_that_arrives_last_undoes_no_unlike_and_counts_no_view_twice() {
    let likes = Installation::shared().kinds(VIEWS).start().await;
    let direct = likes.api(0).client();
    let edge = Edge::new("post", 1, "like", 7);
    let mut paths = Vec::new();
    for method in ["PUT", "POST"] {
        let proxy = Proxy::to(likes.apis[0].url()).await.unwrap();
        let client = Client::new(&proxy.url(), &likes.token).unwrap();
        // The service waits far longer on a connection that has been used.
        client.state(&edge).await.unwrap();
        paths.push((client.with_timeout(PATIENCE), proxy.hold_at(method), proxy));
    }
    assert_eq!(direct.state(&edge).await.unwrap().count, 0);

    let view = Tally::new("post", 1, "view");
    let (liked, viewed) = tokio::join!(
        paths[0].0.toggle_at(&edge, true, SystemTime::now()),
        paths[1].0.tally(&view),
    );
    assert_eq!((liked.unwrap().count, viewed.unwrap().count), (1, 1));
    assert_eq!(direct.toggle(&edge, false).await.unwrap().count, 0);

    let mut proxies = Vec::new();
    for (_, hold, proxy) in paths {
        hold.reached().await;
        proxies.push((proxy.bytes_from_server(), proxy));
    }
    for (before, proxy) in &proxies {
        eventually_eq(true, || async { proxy.bytes_from_server() > *before }).await;
    }
    let page = direct.feed(&Feed::new("post", [1])).await.unwrap();
    assert_eq!((page[0].counts["like"], page[0].counts["view"]), (0, 1));
}
