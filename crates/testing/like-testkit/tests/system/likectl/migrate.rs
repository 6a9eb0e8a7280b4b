//! Changing `partitions`.

use like_client::Edge;
use like_testkit::{Installation, eventually, eventually_eq};

use super::{like_posts, likectl, own_redis};
use crate::toggles::{state, written};

const POSTS: i64 = 12;

fn set_partitions(likes: &Installation, from: u16, to: u16) {
    likes.edit_config(
        &format!("partitions = {from}"),
        &format!("partitions = {to}"),
    );
}

async fn partitions(likes: &Installation) -> Option<i64> {
    let query = format!("SELECT count(*) FROM {}.partitions", likes.namespace);
    likes.number(&query).await
}

#[tokio::test]
async fn the_documented_steps_keep_every_like_and_versions_go_on_growing() {
    let (redis, stores) = own_redis(&[]).await;
    let mut likes = Installation::on(stores).partitions(1).apis(2).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    like_posts(&api, 1..=POSTS).await;

    for (round, from, to) in [(1, 1, 4), (2, 4, 2)] {
        likectl(&likes, "status --wait").await.exits(0);
        likes.apis[0].stop().await;
        likes.apis[1].kill().await;
        set_partitions(&likes, from, to);
        assert!(likes.apis[0].refusal().await.contains("likectl migrate"));
        let report = likectl(&likes, "migrate --json").await.exits(0).json();
        assert_eq!(report["partitions_before"], from);
        assert_eq!(redis.command::<i64>(&["DBSIZE"]).await.unwrap(), 0);
        likes.start().await;

        for post in 1..=POSTS {
            let count = (post + round) as u64;
            assert_eq!(
                api.state("post", post, post).await.ok(),
                state(true, count - 1)
            );
            let reply = likes.api(1).like("post", post, 100 + round).await;
            assert_eq!(reply.ok(), written(true, true, count));
        }
        api.settle().await;
        let status = api.status().await;
        assert_eq!(
            status["partitions"].as_array().unwrap().len(),
            usize::from(to)
        );
        assert_eq!(status["applied"], 78 + POSTS * round);
        let total = likes.number("SELECT sum(like_count) FROM posts").await;
        assert_eq!(total, Some(78 + POSTS * round));
        likectl(&likes, "verify").await.exits(0);
    }

    let counts = (1..=POSTS).map(|post| (post.to_string(), post as u64 + 2));
    eventually_eq(counts.collect(), || async {
        subscriber.counts("post.like")
    })
    .await;
    let changes = subscriber.changes("post.like");
    for post in 1..=POSTS {
        let own = changes
            .iter()
            .filter(|c| c["item"] == post.to_string().as_str());
        let by_version: Vec<_> = own.map(|c| c["count"].as_i64().unwrap()).collect();
        assert_eq!(by_version, (1..=post + 2).collect::<Vec<_>>());
    }
}

#[tokio::test]
async fn a_change_is_refused_while_anything_could_be_lost() {
    let (redis, stores) = own_redis(&[]).await;
    let mut likes = Installation::on(stores).partitions(1).apis(2).start().await;
    let api = likes.api(0);
    like_posts(&api, 1..=3).await;
    let refused = async |likes: &Installation, why| {
        set_partitions(likes, 1, 4);
        likectl(likes, "migrate").await.exits(1).says(why);
        set_partitions(likes, 4, 1);
        assert_eq!(partitions(likes).await, Some(1));
    };

    // The holder dies, and the instance that is left takes its lease.
    let holder = usize::from(api.status().await["partitions"][0]["relayed_here"] == false);
    likes.apis[holder].kill().await;
    refused(&likes, "still holds the lease").await;

    likes.consumers[0].stop().await;
    likes.api(1 - holder).like("post", 1, 9).await.ok();
    likes.stop().await;
    refused(&likes, "in the ledger").await;

    likes.start().await;
    likectl(&likes, "status --wait").await.exits(0);
    likes.stop().await;
    let meta = format!("{}:{{0}}:meta", likes.namespace);
    let unanswer = ["HINCRBY", &meta, "events", "-1"];
    redis.command::<i64>(&unanswer).await.unwrap();
    refused(&likes, ".changed events").await;

    redis.command::<()>(&["FLUSHALL"]).await.unwrap();
    refused(&likes, "between epochs").await;
    likes.start().await;
    assert_eq!(api.state("post", 1, 9).await.ok(), state(true, 2));
}

#[tokio::test]
async fn an_instance_that_was_paused_through_the_change_acknowledges_nothing() {
    let mut likes = Installation::shared().partitions(2).prepare().await;
    likectl(&likes, "migrate").await.exits(0);
    // Partitions that were never opened hold nothing, also straight after a change.
    for (from, to) in [(2, 3), (3, 1)] {
        set_partitions(&likes, from, to);
        likectl(&likes, "migrate").await.exits(0);
    }
    likes.start().await;
    let api = likes.api(0);
    like_posts(&api, 1..=3).await;
    likectl(&likes, "status --wait").await.exits(0);
    likes.apis[0].pause();
    set_partitions(&likes, 1, 2);
    likectl(&likes, "migrate").await.exits(0);

    let (client, edge) = (api.client(), Edge::new("post", 3, "like", 9));
    let late = client.toggle(&edge, true);
    let (late, ()) = tokio::join!(late, async { likes.apis[0].resume() });
    assert!(late.is_err());
    assert!(!likes.apis[0].exit().await.success());
    likes.start().await;
    let read = || async { Some(api.state("post", 3, 9).await).filter(|r| r.status == 200) };
    assert_eq!(eventually("a read", read).await.ok(), state(false, 3));
}
