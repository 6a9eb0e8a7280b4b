//! What proxies and CDNs need from requests and replies.

use like_client::{Client, Edge, Tally};
use like_testkit::Installation;
use reqwest::Method;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

const KINDS: &str = "[kinds.post.actions.like]\nend_users = 'public'\n\
                     [kinds.post.actions.view]\ntype = 'tally'\n";

#[tokio::test]
async fn no_cache_may_store_a_reply() {
    let likes = Installation::shared().kinds(KINDS).start().await;
    let (backend, consumer) = (likes.api(0), likes.consumers[0].api());
    let anonymous = backend.with_token(None);
    for (caller, method, path) in [
        (&backend, Method::PUT, "/v1/items/post/1/like/7"),
        (&backend, Method::GET, "/v1/items/post?ids=1&user=7"),
        (&backend, Method::GET, "/v1/status"),
        (&anonymous, Method::GET, "/v1/items/post?ids=1"),
        (&anonymous, Method::GET, "/v1/status"),
        (&anonymous, Method::GET, "/nowhere"),
        (&anonymous, Method::GET, "/readyz"),
        (&consumer, Method::GET, "/readyz"),
        (&consumer, Method::GET, "/metrics"),
    ] {
        let reply = caller.send(method, path).await;
        assert_eq!(reply.header("cache-control"), Some("no-store"), "{path}");
    }
}

/// nginx forwards a request as HTTP/1.0 by default, and adds no length to one that has none.
#[tokio::test]
async fn a_post_as_http_1_0_needs_a_length() {
    let likes = Installation::shared().kinds(KINDS).start().await;
    let post = async |length: &str| {
        let mut stream = TcpStream::connect(likes.apis[0].address()).await.unwrap();
        let request = format!(
            "POST /v1/items/post/1/view HTTP/1.0\r\nHost: likes\r\n\
             Authorization: Bearer {}\r\n{length}\r\n",
            likes.token
        );
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut reply = String::new();
        stream.read_to_string(&mut reply).await.unwrap();
        reply
    };
    // actix refuses it while parsing, so the reply has no body.
    let reply = post("").await;
    assert!(reply.starts_with("HTTP/1.1 400 "), "{reply}");
    let reply = post("Content-Length: 0\r\n").await;
    assert!(reply.ends_with(r#""count":1}"#), "{reply}");
}

#[tokio::test]
async fn the_client_states_the_length_of_every_write() {
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let client = Client::anonymous(&url).unwrap().with_retries(0);
    let next_request = async || {
        let (mut stream, _) = proxy.accept().await.unwrap();
        let mut request = Vec::new();
        while !request.windows(4).any(|bytes| bytes == b"\r\n\r\n") {
            assert_ne!(stream.read_buf(&mut request).await.unwrap(), 0);
        }
        String::from_utf8(request).unwrap()
    };
    let edge = Edge::new("post", 1, "like", 7);
    for active in [true, false] {
        let (_, request) = tokio::join!(client.toggle(&edge, active), next_request());
        assert!(request.contains("content-length: 0\r\n"), "{request}");
    }
    let view = Tally::new("post", 1, "view");
    let (_, request) = tokio::join!(client.tally(&view), next_request());
    assert!(request.contains("content-length: "), "{request}");
}
