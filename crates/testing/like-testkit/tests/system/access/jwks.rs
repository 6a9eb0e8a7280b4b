//! Keys that an issuer publishes, and changes.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use futures_util::future::join_all;
use like_testkit::issuer::{SECRET, Signer, changed, claims};
use like_testkit::{Installation, Reply, eventually, eventually_eq};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;

use super::OWN_LIKES;
use super::tokens::{read_with, refused};
use crate::likectl::likectl;

#[derive(Default)]
struct Site {
    /// Without one, it answers 500.
    body: Option<String>,
    requests: usize,
}

/// An issuer's site on loopback. It ends with the test's runtime.
struct Issuer {
    url: String,
    site: Arc<Mutex<Site>>,
}

impl Issuer {
    async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/keys", listener.local_addr().unwrap());
        let site = Arc::<Mutex<Site>>::default();
        let served = site.clone();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let mut lines = BufReader::new(&mut socket).lines();
                while matches!(lines.next_line().await, Ok(Some(line)) if !line.is_empty()) {}
                let body = {
                    let mut site = served.lock().unwrap();
                    site.requests += 1;
                    site.body.clone()
                };
                let (status, body) = body.map_or((500, String::new()), |body| (200, body));
                let reply = format!("HTTP/1.1 {status} \r\nConnection: close\r\n\r\n{body}");
                let _ = socket.write_all(reply.as_bytes()).await;
            }
        });
        Self { url, site }
    }

    fn serve(&self, body: Option<String>) {
        self.site.lock().unwrap().body = body;
    }

    fn publish(&self, keys: &[Value]) {
        self.serve(Some(json!({ "keys": keys }).to_string()));
    }

    fn requests(&self) -> usize {
        self.site.lock().unwrap().requests
    }

    async fn installation(&self, settings: &str) -> Installation {
        let config = format!(
            "[jwt]\njwks_url = {:?}\nissuer = 'login'\naudience = 'likes'\n{settings}\n{OWN_LIKES}",
            self.url
        );
        let mut likes = Installation::shared().kinds(&config).prepare().await;
        likes.apis[0].env("NO_PROXY", "127.0.0.1");
        likes
    }
}

fn key(algorithm: &str, id: &str) -> Signer {
    Signer::generate(algorithm).with(json!({ "kid": id }))
}

fn token(signer: &Signer) -> String {
    let names = json!({ "iss": "login", "aud": "likes" });
    signer.sign(&changed(claims(7), names))
}

async fn read(likes: &Installation, signer: &Signer) -> Reply {
    read_with(likes, &token(signer)).await
}

#[tokio::test]
async fn only_published_keys_for_signatures_count_each_with_its_own_algorithm() {
    let (issuer, elsewhere) = (Issuer::start().await, Issuer::start().await);
    let good = ["RS256", "ES256", "ES384", "EdDSA"].map(|name| key(name, name));
    let (for_encryption, stranger) = (key("ES256", "enc"), key("ES256", "stranger"));
    let secret = Signer::secret(SECRET).with(json!({ "kid": "oct" }));
    let mut keys = vec![
        json!({ "kty": "a later kind", "kid": 1 }),
        changed(for_encryption.jwk(), json!({ "use": "enc" })),
        secret.jwk(),
    ];
    keys.extend(good.iter().map(Signer::jwk));
    issuer.publish(&keys);
    elsewhere.publish(&[stranger.jwk()]);
    let mut likes = issuer.installation("").await;
    likes.start().await;

    for signer in &good {
        read(&likes, signer).await.ok();
        read(&likes, &signer.with(json!({ "kid": null })))
            .await
            .ok();
    }
    let pointer = json!({ "jku": elsewhere.url, "x5u": elsewhere.url });
    for (signer, cause) in [
        (good[0].with(json!({ "alg": "PS256" })), "algorithm"),
        (secret.with(json!({ "kid": "RS256" })), "algorithm"),
        (stranger.with(json!({ "kid": "ES256" })), "signature"),
        (stranger.with(pointer), "`kid`"),
        (for_encryption, "`kid`"),
        (secret, "`kid`"),
    ] {
        refused(read(&likes, &signer).await, cause);
    }
    assert_eq!(elsewhere.requests(), 0);
}

#[tokio::test]
async fn a_new_key_is_fetched_when_a_token_names_it_but_no_caller_can_flood_the_issuer() {
    let issuer = Issuer::start().await;
    let (old, new) = (key("ES256", "old"), key("ES256", "new"));
    issuer.publish(&[old.jwk()]);
    let began = Instant::now();
    let mut likes = issuer.installation("jwks_refresh = '1h'").await;
    likes.start().await;
    let remembered = token(&old);
    read_with(&likes, &remembered).await.ok();

    issuer.publish(&[new.jwk()]);
    eventually_eq(200, || async { read(&likes, &new).await.status }).await;
    refused(read_with(&likes, &remembered).await, "`kid`");

    for round in 0..5 {
        let unknown = (0..20).map(|n| token(&new.with(json!({ "kid": format!("{round}.{n}") }))));
        for reply in join_all(unknown.map(async |token| read_with(&likes, &token).await)).await {
            refused(reply, "`kid`");
        }
    }
    let allowed = 1 + began.elapsed().as_secs() as usize / 5;
    assert!(issuer.requests() <= allowed, "{}", issuer.requests());
}

#[tokio::test]
async fn with_the_issuer_away_known_keys_go_on_and_any_other_token_is_a_503() {
    let issuer = Issuer::start().await;
    let (first, second) = (key("EdDSA", "first"), key("EdDSA", "second"));
    let mut likes = issuer.installation("jwks_refresh = '1s'").await;
    likes.start().await;

    read(&likes, &first).await.problem(503);
    likes.api(0).like("post", 1, 7).await.ok();
    issuer.publish(&[first.jwk()]);
    eventually_eq(200, || async { read(&likes, &first).await.status }).await;

    for body in [None, Some("<h1>Back soon</h1>".into())] {
        issuer.serve(body);
        // The second request shows that the first one's failure has been taken in.
        let enough = issuer.requests() + 2;
        let has_tried = || async { (issuer.requests() >= enough).then_some(()) };
        eventually("two more fetches", has_tried).await;
        read(&likes, &first).await.ok();
        read(&likes, &second).await.problem(503);
    }
    assert!(likes.apis[0].log().contains("jwt.jwks_url"));

    // No token names an unknown key, so it is the schedule that finds the first one withdrawn.
    issuer.publish(&[first.jwk(), second.jwk()]);
    eventually_eq(200, || async { read(&likes, &second).await.status }).await;
    let remembered = token(&first);
    read_with(&likes, &remembered).await.ok();
    issuer.publish(&[second.jwk()]);
    let status = || async { read_with(&likes, &remembered).await.status };
    eventually_eq(401, status).await;
    issuer.publish(&[]);
    eventually_eq(401, || async { read(&likes, &second).await.status }).await;
}

#[tokio::test]
async fn likectl_check_fetches_the_keys_and_says_what_is_wrong_with_them() {
    let issuer = Issuer::start().await;
    let likes = issuer.installation("").await;

    for (body, cause) in [
        (None, "500"),
        (Some(r#"{"issuer":"login"}"#.into()), "`jwks_uri`"),
        (Some(r#"{"keys":[]}"#.into()), "no key for signatures"),
        (Some(" ".repeat(2 << 20)), "over 1 MiB"),
    ] {
        issuer.serve(body);
        likectl(&likes, "check").await.exits(1).says(cause);
    }
    issuer.publish(&[key("ES256", "spring").jwk()]);
    let check = likectl(&likes, "check").await.exits(0);
    check.says("\"spring\"").says("no TLS");
}
