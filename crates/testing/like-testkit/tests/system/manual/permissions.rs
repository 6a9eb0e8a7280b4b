//! The RabbitMQ permissions that the manual lists are enough.

use like_testkit::{Installation, RabbitMq, Stores};
use serde_json::json;

use crate::{likectl::likectl, places::read};

#[tokio::test]
async fn the_listed_rabbitmq_permissions_are_enough() {
    let broker = RabbitMq::start().await.unwrap();
    let stores = Stores {
        amqp_url: broker.url(),
        ..Stores::shared()
    };
    let mut likes = Installation::on(stores).prepare().await;
    let manual = read("docs/configuration.md");
    let pattern = |permission| {
        let row = format!("| {permission} | `");
        let rest = manual.lines().find_map(|line| line.strip_prefix(&row));
        let (pattern, _) = rest.unwrap().split_once('`').unwrap();
        pattern
            .replace("\\|", "|")
            .replace("likes", &likes.namespace)
    };
    let [configure, write, read] = ["configure", "write", "read"].map(pattern);
    let restrict = ["set_permissions", "guest", &configure, &write, &read];
    broker.ctl(&restrict).await.unwrap();

    likectl(&likes, "check").await.exits(0);
    likes.start().await;
    let api = likes.api(0);
    api.like("post", 1, 7).await.ok();
    api.settle().await;
    assert_eq!(likes.post_count(1).await, Some(1));
    assert_eq!(api.status().await["problems"], json!([]));
    assert!(!broker.log().contains("access_refused"), "{}", broker.log());
}
