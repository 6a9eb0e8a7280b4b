//! HTTP/2 without TLS, as a service mesh speaks it, on the same port as HTTP/1.1.

use actix_web::web::Bytes;
use futures_util::future::join_all;
use h2::client::{Builder, ResponseFuture, SendRequest};
use http::{Request, Response};
use like_testkit::{Installation, eventually_eq};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::toggles::{state, written};

const PUBLIC: &str = "[kinds.post]\nids = 'text'\nactions.like = { end_users = 'public' }";

struct Connection {
    streams: SendRequest<Bytes>,
    token: Option<String>,
}

impl Connection {
    /// `window` is how many bytes of each reply the service may send before they are read.
    async fn open(likes: &Installation, token: Option<&str>, window: u32) -> Self {
        let socket = TcpStream::connect(likes.apis[0].address()).await.unwrap();
        let handshake = Builder::new().initial_window_size(window).handshake(socket);
        let (streams, connection) = handshake.await.unwrap();
        tokio::spawn(connection);
        let token = token.map(Into::into);
        Self { streams, token }
    }

    async fn start(&self, method: &str, path: &str, body: &str) -> ResponseFuture {
        let mut request = Request::builder().method(method);
        if let Some(token) = &self.token {
            request = request.header("authorization", format!("Bearer {token}"));
        }
        let request = request.uri(format!("http://likes{path}")).body(());
        let mut streams = self.streams.clone().ready().await.unwrap();
        let (reply, mut stream) = streams.send_request(request.unwrap(), false).unwrap();
        stream.send_data(body.to_owned().into(), true).unwrap();
        reply
    }

    async fn call(&self, method: &str, path: &str, body: &str) -> Response<Value> {
        let reply = self.start(method, path, body).await.await.unwrap();
        let (head, mut stream) = reply.into_parts();
        let mut body = Vec::new();
        while let Some(chunk) = stream.data().await {
            let chunk = chunk.unwrap();
            stream.flow_control().release_capacity(chunk.len()).unwrap();
            body.extend(chunk);
        }
        Response::from_parts(head, serde_json::from_slice(&body).unwrap())
    }
}

#[tokio::test]
async fn one_connection_carries_many_requests_with_the_usual_replies_and_limits() {
    let mut likes = Installation::shared().start().await;
    let connection = Connection::open(&likes, Some(&likes.token), 65_535).await;

    let first = connection.call("PUT", "/v1/items/post/1/like/0", "").await;
    assert_eq!(*first.body(), written(true, true, 1));
    let paths = (1..300).map(|user| format!("/v1/items/post/1/like/{user}"));
    let replies = paths.map(async |path| connection.call("PUT", &path, "").await.status());
    assert_eq!(join_all(replies).await, [200; 299]);
    assert_eq!(
        likes.api(0).state("post", 1, 7).await.ok(),
        state(true, 300)
    );
    assert_eq!(connection.streams.current_max_send_streams(), 100);

    let lookup = r#"{"items":[{"kind":"post","id":1}]}"#;
    let padded = |bytes: usize| " ".repeat(bytes - lookup.len()) + lookup;
    let page = connection
        .call("POST", "/v1/lookup", &padded(4 << 20))
        .await;
    assert_eq!(page.body()["items"][0]["counts"]["like"], 300);
    let refused = (connection.call("POST", "/v1/lookup", &padded((4 << 20) + 1))).await;
    assert_eq!(refused.status(), 413);
    let id = refused.headers()["x-request-id"].to_str().unwrap();
    assert_eq!(refused.body()["request_id"], id);

    assert!(likes.apis[0].stop().await.success());
}

#[tokio::test]
async fn strangers_who_read_no_replies_fill_only_their_own_budget_and_only_until_they_leave() {
    let likes = Installation::shared().kinds(PUBLIC).start().await;
    // Each id takes 1 KiB in a reply, because of its quotes.
    let item = json!({ "kind": "post", "id": "\"".repeat(512) });
    let lookup = json!({ "items": vec![item; 1000] });
    let (backend, stranger) = (likes.api(0), likes.api(0).with_token(None));
    let deaf = Connection::open(&likes, None, 0).await;

    let mut unread = Vec::new();
    for _ in 0..17 {
        let reply = deaf.start("POST", "/v1/lookup", &lookup.to_string()).await;
        unread.push(reply.await.unwrap());
    }
    assert_eq!(unread[0].status(), 200);
    assert_eq!(unread[16].status(), 503);
    backend.post("/v1/lookup", &lookup).await.ok();
    stranger.get("/v1/items/post?ids=1").await.ok();

    drop(unread);
    eventually_eq(200, || async {
        stranger.post("/v1/lookup", &lookup).await.status
    })
    .await;
}
