//! The stores as production runs them.

mod announced_addresses;
mod broker_cluster;
mod cluster;
mod connections;
mod hosted_redis;
mod idle;
mod pgbouncer;
mod postgres;
mod proxies;
mod sentinel;
mod tls;

use like_testkit::{Authority, GuardedRedis, Installation, PASSWORD, SENTINEL_PASSWORD, Service};

/// Makes a service trust this authority and no other.
fn trust<'a>(service: &'a mut Service, authority: &Authority) -> &'a mut Service {
    let service = service.env("SSL_CERT_DIR", "");
    service.env("SSL_CERT_FILE", authority.root())
}

async fn start_trusting(likes: &mut Installation, authority: &Authority) {
    for service in likes.services() {
        trust(service, authority);
    }
    likes.start().await;
}

/// The partitions that have keys on a node.
async fn partitions_on(node: &GuardedRedis) -> Vec<u16> {
    let keys: Vec<String> = node.command(&["KEYS", "*:meta"]).await.unwrap();
    let partition = |key: &String| key.split(['{', '}']).nth(1).unwrap().parse().unwrap();
    let mut partitions: Vec<u16> = keys.iter().map(partition).collect();
    partitions.sort_unstable();
    partitions
}

/// A password that is wrong, and as secret as the right one.
fn mistyped(url_or_password: &str) -> String {
    let (right, wrong) = (stem(PASSWORD), format!("{}x", stem(PASSWORD)));
    assert!(url_or_password.contains(right));
    url_or_password.replace(right, &wrong)
}

/// The part of a password that reads the same with and without percent-encoding.
fn stem(password: &str) -> &str {
    password.split('@').next().unwrap()
}

#[track_caller]
fn assert_no_secret(text: &str) {
    for password in [PASSWORD, SENTINEL_PASSWORD] {
        assert!(!text.contains(stem(password)), "a password is in:\n{text}");
    }
}

/// Expects a like-api that cannot use a store to say why in its log and its status, and to keep
/// the passwords out of both. Stops it afterwards.
async fn explains(service: &mut Service, setting: &str, cause: &str) {
    service.start().await;
    crate::status::logs(service, &[setting, cause]).await;
    crate::status::reports(&service.api(), setting).await;
    assert_no_secret(&service.api().status().await.to_string());
    assert_no_secret(&service.log());
    service.kill().await;
}
