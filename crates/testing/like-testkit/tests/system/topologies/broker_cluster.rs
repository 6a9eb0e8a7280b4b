//! RabbitMQ as a cluster of three nodes.

use like_testkit::{BrokerCluster, Installation, Setup, Stores, eventually_eq};
use serde_json::json;

use crate::crowd::Crowd;
use crate::likectl::likectl;
use crate::status::{reports, shows};

fn on(amqp_url: String) -> Setup {
    Installation::on(Stores {
        amqp_url,
        ..Stores::shared()
    })
}

async fn has_three_replicas(cluster: &BrokerCluster, queue: &str) {
    let replicas = || async { cluster.replicas(queue).await.ok() };
    eventually_eq(Some(vec![0, 1, 2]), replicas).await;
}

#[tokio::test]
async fn a_service_that_starts_before_the_cluster_gets_three_replicas_and_outlives_a_node() {
    let mut cluster = BrokerCluster::start_first_node().await.unwrap();
    let mut likes = on(cluster.url()).prepare().await;
    let (api, queue) = (likes.api(0), format!("{}.ledger", likes.namespace));
    for service in likes.services() {
        service.start().await;
    }
    reports(&api, "until 3 of the hosts are in one cluster").await;
    reports(&api, &cluster.nodes[2].address().to_string()).await;

    cluster.start_other_nodes().await.unwrap();
    likes.start().await;
    has_three_replicas(&cluster, &queue).await;
    let crowd = Crowd::on(&likes).await;
    let leader = cluster.leader(&queue).await.unwrap();
    cluster.nodes[leader].kill().await.unwrap();
    crowd.finish(&likes).await;
    shows(&api, json!({"/healthy": true, "/problems": []})).await;
}

#[tokio::test]
async fn a_queue_from_before_the_cluster_is_reported_and_a_node_without_peers_is_left() {
    const PROBLEM: &str = "may have only one replica";
    let mut cluster = BrokerCluster::start_first_node().await.unwrap();
    let mut likes = on(cluster.nodes[0].url()).start().await;
    let (api, queue) = (likes.api(0), format!("{}.ledger", likes.namespace));
    cluster.start_other_nodes().await.unwrap();
    assert_eq!(cluster.replicas(&queue).await.unwrap(), [0]);

    likes.stop().await;
    likes.stores.amqp_url = cluster.url();
    for service in likes.services() {
        service.env("LIKES_AMQP_URL", cluster.url());
    }
    likes.start().await;
    reports(&api, PROBLEM).await;
    likectl(&likes, "check").await.exits(1).says(PROBLEM);

    let crowd = Crowd::on(&likes).await;
    let delete = ["delete_queue", &queue];
    cluster.nodes[0].ctl(&delete).await.unwrap();
    has_three_replicas(&cluster, &queue).await;
    shows(&api, json!({"/healthy": true, "/problems": []})).await;
    likectl(&likes, "check").await.exits(0);

    // The first host still takes connections, but can confirm nothing.
    cluster.silence_peers(0);
    shows(&api, json!({"/healthy": false})).await;
    crowd.finish(&likes).await;
    shows(&api, json!({"/healthy": true})).await;
}
