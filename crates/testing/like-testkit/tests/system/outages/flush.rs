//! The ledger is the truth: Redis may come back with nothing.

use like_testkit::{Redis, eventually_eq};
use serde_json::{Value, json};

use super::on_redis;
use crate::toggles::{state, write, written};

#[tokio::test]
async fn after_a_flush_of_redis_requests_get_503_until_every_count_and_state_is_right() {
    let redis = Redis::start().await.unwrap();
    let mut likes = on_redis(redis.url()).partitions(4).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);

    // Post n is liked by users 1 to n, and post 100 by a crowd.
    let posts: Vec<u64> = (1..=20).collect();
    let edges = posts
        .iter()
        .flat_map(|&post| (1..=post).map(move |user| (post, user)));
    let edges = edges.chain((1..=5000).map(|user| (100, user)));
    api.write_all(edges.map(|(post, user)| write("post", post, user, true)))
        .await;
    api.settle().await;
    // These are acknowledged, but only the broker and Redis have them.
    assert!(likes.consumers[0].stop().await.success());
    api.write_all(posts.iter().map(|post| write("post", post, 1, false)))
        .await;
    likes.stop().await;
    redis.command::<()>(&["FLUSHALL"]).await.unwrap();

    likes.apis[0].start().await;
    api.like("post", 5, 1).await.problem(503);
    api.state("post", 5, 2).await.problem(503);
    api.feed("post", &posts, 2).await.problem(503);
    assert_eq!(api.get("/readyz").await.status, 503);

    likes.start().await;
    for user in [1, 10] {
        let item = |&post: &u64| json!({ "id": post.to_string(), "counts": { "like": post - 1 }, "active": { "like": (2..=post).contains(&user) } });
        assert_eq!(
            api.feed("post", &posts, user).await.ok()["items"],
            posts.iter().map(item).collect::<Value>()
        );
    }
    assert_eq!(api.state("post", 100, 5000).await.ok(), state(true, 5000));
    assert_eq!(
        api.like("post", 100, 4321).await.ok(),
        written(true, false, 5000)
    );
    assert_eq!(
        api.unlike("post", 100, 1).await.ok(),
        written(false, true, 4999)
    );
    assert_eq!(api.like("post", 1, 1).await.ok(), written(true, true, 1));

    api.settle().await;
    for (post, count) in [(1, 1), (5, 4), (100, 4999)] {
        assert_eq!(likes.post_count(post).await, Some(count));
        // A subscriber takes these counts only if versions went on growing.
        let seen = || async {
            subscriber
                .counts("post.like")
                .get(&post.to_string())
                .copied()
        };
        eventually_eq(Some(count.cast_unsigned()), seen).await;
    }
}
