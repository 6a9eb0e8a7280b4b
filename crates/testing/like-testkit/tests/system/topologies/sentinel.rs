//! Redis with Sentinel.

use like_testkit::{Authority, Installation, SENTINEL_PASSWORD, Sentinels, Setup, Stores};

use super::{assert_no_secret, explains, mistyped, start_trusting};
use crate::crowd::Crowd;
use crate::outages::on_redis;
use crate::status::epoch;

fn on(sentinels: &Sentinels) -> Setup {
    on_redis(sentinels.url()).setting(&format!("redis_sentinel_password = {SENTINEL_PASSWORD:?}"))
}

async fn wait_to_be_primary(sentinels: &Sentinels, node: usize) {
    let promoted = sentinels.nodes[node].wait_to_say(&["INFO"], "role:master");
    promoted.await.unwrap();
}

#[tokio::test]
async fn over_tls_sentinel_replaces_a_dead_primary_and_nothing_is_lost() {
    let authority = Authority::new().await.unwrap();
    let mut redis = Sentinels::start(Some(&authority)).await.unwrap();
    let mut likes = on(&redis).partitions(2).apis(2).prepare().await;
    start_trusting(&mut likes, &authority).await;
    let subscriber = likes.subscribe("#").await;
    let crowd = Crowd::on(&likes).await;

    // The first host of the URL goes silent as the primary dies, as when they share a machine.
    redis.sentinels[0].server.pause().unwrap();
    redis.nodes[0].server.kill().await.unwrap();
    wait_to_be_primary(&redis, 1).await;
    crowd.finish(&likes).await.reaches(&subscriber).await;
    assert_no_secret(&likes.apis[0].log());
}

#[tokio::test]
async fn a_planned_switch_to_the_replica_loses_nothing() {
    let redis = Sentinels::start(None).await.unwrap();
    let likes = on(&redis).apis(2).start().await;
    let subscriber = likes.subscribe("#").await;
    let (crowd, before) = (Crowd::on(&likes).await, epoch(&likes.api(0)).await);

    // For some seconds both nodes take writes.
    redis.switch_over().await.unwrap();
    wait_to_be_primary(&redis, 1).await;
    redis.nodes[0].wait_to_replicate().await.unwrap();
    crowd.finish(&likes).await.reaches(&subscriber).await;
    assert!(epoch(&likes.api(0)).await > before);
}

#[tokio::test]
async fn sentinels_that_still_name_a_former_primary_are_passed_over() {
    let mut redis = Sentinels::start(None).await.unwrap();
    let (dead, demoted) = (
        like_testkit::Port::reserve().unwrap(),
        redis.nodes[1].port(),
    );
    redis.sentinels.truncate(1);
    for port in [dead.number(), demoted] {
        let stale = Sentinels::watcher(port, None).await.unwrap();
        redis.sentinels.insert(0, stale);
    }

    let likes = on(&redis).partitions(8).start().await;
    Crowd::on(&likes).await.finish(&likes).await;
    let log = likes.apis[0].log();
    assert!(
        !log.contains("refused") && !log.contains("replica"),
        "{log}"
    );
}

#[tokio::test]
async fn a_wrong_password_or_service_is_named_for_what_it_is() {
    let redis = Sentinels::start(None).await.unwrap();
    let mut likes: Installation = on(&redis).apis(0).consumers(0).prepare().await;
    let with = |redis_url| Stores {
        redis_url,
        ..Stores::shared()
    };

    let api = likes.add_api(&with(redis.url()));
    api.env(
        "LIKES_REDIS_SENTINEL_PASSWORD",
        format!("x{SENTINEL_PASSWORD}"),
    );
    explains(api, "redis_sentinel_password", "Sentinel").await;
    let api = likes.add_api(&with(mistyped(&redis.url())));
    explains(api, "redis_url", "WRONGPASS").await;
    let api = likes.add_api(&with(format!("{}2", redis.url())));
    explains(api, "redis_url", "knows no service").await;
}
