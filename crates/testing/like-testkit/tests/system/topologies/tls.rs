//! TLS and passwords to all three stores.

use std::fs;

use like_testkit::issuer::{Signer, changed, claims};
use like_testkit::{Authority, GuardedServers, Installation, Stores, eventually_eq};
use serde_json::json;

use super::{assert_no_secret, explains, mistyped, start_trusting, trust};
use crate::crowd::{Crowd, answered};
use crate::status::logs;

/// The cases share a test, because a broker of its own is slow to start.
#[tokio::test]
async fn all_three_stores_work_over_tls_and_a_wrong_authority_name_or_password_is_explained() {
    let (authority, stranger) = tokio::try_join!(Authority::new(), Authority::new()).unwrap();
    let servers = GuardedServers::start(&authority).await.unwrap();
    let right = servers.stores();
    // As in libpq, `require` encrypts and verifies nothing.
    let unverified = right.database_url.replace("verify-full", "require");
    let setup = Installation::on(right.clone()).business_database(&unverified);
    let mut likes = setup.prepare().await;
    start_trusting(&mut likes, &authority).await;
    Crowd::on(&likes).await.finish(&likes).await;
    likes.stop().await;

    type Url = fn(&mut Stores) -> &mut String;
    let stores: [(&str, Url, &str); 3] = [
        ("redis_url", |stores| &mut stores.redis_url, "WRONGPASS"),
        (
            "amqp_url",
            |stores| &mut stores.amqp_url,
            "Login was refused",
        ),
        (
            "database_url",
            |stores| &mut stores.database_url,
            "authentication failed",
        ),
    ];
    for (setting, url, bad_login) in stores {
        let changed = |change: &dyn Fn(&str) -> String| {
            let mut stores = right.clone();
            *url(&mut stores) = change(url(&mut stores));
            stores
        };
        let mut untrusting = right.clone();
        if setting != "database_url" {
            untrusting.database_url.clone_from(&unverified);
        }
        let misnamed = changed(&|url| url.replace("127.0.0.1", "localhost"));
        for (stores, roots, cause) in [
            (changed(&mistyped), &authority, bad_login),
            (misnamed, &authority, "certificate not valid for name"),
            (untrusting, &stranger, "UnknownIssuer"),
        ] {
            let api = trust(likes.add_api(&stores), roots);
            explains(api, setting, cause).await;
            if setting != "redis_url" {
                let consumer = trust(likes.add_consumer(&stores), roots);
                consumer.start().await;
                logs(consumer, &[setting, cause]).await;
                consumer.kill().await;
            }
        }
    }
    for service in likes.services() {
        assert_no_secret(&service.log());
    }
}

/// `SSL_CERT_FILE` stands in for the system's roots here.
#[tokio::test]
async fn a_private_ca_is_trusted_beside_the_system_roots_for_every_store_and_for_jwks() {
    let (one, other) = tokio::try_join!(Authority::new(), Authority::new()).unwrap();
    let servers = GuardedServers::start(&one).await.unwrap();
    let signer = Signer::generate("ES256");
    let key_set = json!({ "keys": [signer.jwk()] }).to_string();
    let (_issuer, jwks_url) = other.serve_https(&key_set).await.unwrap();
    let config = format!(
        "[jwt]\njwks_url = {jwks_url:?}\nissuer = 'login'\naudience = 'likes'\n\
         [kinds.post.actions.like]\nend_users = 'own'\n\
         column = {{ table = '$APP.posts', key = 'id', count = 'like_count' }}"
    );
    let stores = servers.stores();
    let unverified = stores.database_url.replace("verify-full", "require");
    let setup = Installation::on(stores).business_database(&unverified);
    let mut likes = setup.kinds(&config).prepare().await;
    let names = json!({ "iss": "login", "aud": "likes" });
    let token = signer.sign(&changed(claims(7), names));
    let user = likes.api(0).with_token(Some(&token));

    // First the stores have the private certificates, and then the issuer has.
    for (post, system, private) in [(1, &other, &one), (2, &one, &other)] {
        for service in likes.services() {
            trust(service, system).env("LIKES_CA_FILE", private.root());
            service.env("NO_PROXY", "127.0.0.1");
        }
        likes.start().await;
        answered(|| user.like("post", post, 7)).await;
        eventually_eq(Some(1), || likes.post_count(post)).await;
        likes.stop().await;
    }
}

#[tokio::test]
async fn a_ca_file_without_a_certificate_stops_the_start() {
    let mut likes = Installation::shared().prepare().await;
    let file = likes.directory().join("ca.pem");
    let damaged = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for text in ["", damaged] {
        fs::write(&file, text).unwrap();
        for service in likes.services() {
            service.env("LIKES_CA_FILE", file.to_string_lossy());
            let refusal = service.refusal().await;
            let is_explained = refusal.contains("ca_file") && refusal.contains("in PEM");
            assert!(is_explained, "{refusal}");
        }
    }
}
