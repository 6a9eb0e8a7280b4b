//! Redis as a Cluster.

use like_testkit::{Authority, Cluster};
use serde_json::json;

use super::{explains, partitions_on, start_trusting};
use crate::crowd::{Crowd, answered};
use crate::outages::on_redis;
use crate::status::shows;

#[tokio::test]
async fn over_tls_partitions_spread_over_the_nodes_and_a_failover_loses_nothing() {
    let authority = Authority::new().await.unwrap();
    let mut cluster = Cluster::start(Some(&authority)).await.unwrap();
    let mut likes = on_redis(cluster.url())
        .partitions(4)
        .apis(2)
        .prepare()
        .await;
    start_trusting(&mut likes, &authority).await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    let crowd = Crowd::on(&likes).await;
    for (node, partitions) in cluster.nodes.iter().zip([&[3][..], &[1, 2], &[0]]) {
        assert_eq!(partitions_on(node).await, partitions);
    }

    // It is also the first host of the URL.
    cluster.nodes[0].server.kill().await.unwrap();
    shows(&api, json!({ "/partitions/3/state": "away" })).await;
    let promoted = cluster.nodes[3].wait_to_say(&["INFO"], "role:master");
    promoted.await.unwrap();
    crowd.finish(&likes).await.reaches(&subscriber).await;

    let posts: Vec<u64> = (1..=100).collect();
    let page = answered(|| api.feed("post", &posts, 1)).await;
    for (post, item) in (1..).zip(page["items"].as_array().unwrap()) {
        assert_eq!(
            item["counts"]["like"].as_i64(),
            likes.post_count(post).await
        );
    }
}

#[tokio::test]
async fn a_slot_that_moves_away_and_back_gives_no_wrong_answer_at_any_step() {
    let cluster = Cluster::start(None).await.unwrap();
    let likes = on_redis(cluster.url()).apis(2).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    let mut crowd = Crowd::on(&likes).await;

    for (from, to) in [(2, 1), (1, 2)] {
        let migration = cluster.migrate("{0}", from, to).await.unwrap();
        while migration.step().await.unwrap() {
            let read = api.state("post", 1, 1).await;
            assert!(read.status == 503 || read.ok()["active"] == true);
        }
        crowd.gets_on().await;
        assert_eq!(partitions_on(&cluster.nodes[to]).await, [0]);
    }
    crowd.finish(&likes).await.reaches(&subscriber).await;
}

#[tokio::test]
async fn a_cluster_behind_a_plain_url_is_told_apart() {
    let cluster = Cluster::start(None).await.unwrap();
    let url = cluster.url().replace("+cluster", "");
    let first_host = url.split(',').next().unwrap();
    let mut likes = on_redis(first_host.to_owned()).prepare().await;
    explains(&mut likes.apis[0], "redis_url", "redis+cluster://").await;
}
