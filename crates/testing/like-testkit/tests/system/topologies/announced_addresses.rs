//! A Cluster or Sentinel that announces IP addresses, while its certificates have only host names.

use like_testkit::{Authority, Cluster, SENTINEL_PASSWORD, Sentinels, Stores};

use super::{explains, start_trusting, trust};
use crate::crowd::Crowd;
use crate::outages::on_redis;

fn by_name(url: &str) -> String {
    url.replace("127.0.0.1", "localhost")
}

#[tokio::test]
async fn cluster_nodes_that_announce_ip_addresses_are_verified_by_the_name_in_the_url() {
    let authority = Authority::for_name("DNS:localhost").await.unwrap();
    let cluster = Cluster::start(Some(&authority)).await.unwrap();
    let setup = on_redis(by_name(&cluster.url())).partitions(4);
    let mut likes = setup.prepare().await;
    start_trusting(&mut likes, &authority).await;
    Crowd::on(&likes).await.finish(&likes).await;
}

#[tokio::test]
async fn a_primary_that_sentinel_announces_by_ip_address_must_have_a_valid_certificate() {
    let authority = Authority::for_name("DNS:localhost").await.unwrap();
    let redis = Sentinels::start(Some(&authority)).await.unwrap();
    let mut likes = on_redis(by_name(&redis.url()))
        .setting(&format!("redis_sentinel_password = {SENTINEL_PASSWORD:?}"))
        .prepare()
        .await;
    start_trusting(&mut likes, &authority).await;
    likes.api(0).like("post", 1, 7).await.ok();
    likes.stop().await;

    // The Sentinels stay valid, while the primary gets first another name and then another issuer.
    let stores = Stores {
        redis_url: by_name(&redis.url()),
        ..Stores::shared()
    };
    let stranger = Authority::for_name("DNS:localhost").await.unwrap();
    let [primary, _] = &redis.nodes;
    for sentinel in &redis.sentinels {
        let never_fail_over = ["SENTINEL", "SET", "main", "quorum", "9"];
        sentinel.command::<()>(&never_fail_over).await.unwrap();
    }
    authority.issue("DNS:elsewhere.test").await.unwrap();
    for (issuer, cause) in [
        (&authority, r#"certificate not valid for name \"localhost"#),
        (&stranger, "UnknownIssuer"),
    ] {
        primary.use_certificate_of(issuer).await.unwrap();
        let api = trust(likes.add_api(&stores), &authority);
        explains(api, "redis_url", cause).await;
    }
}
