use futures_util::future::join_all;
use like_client::Edge;
use like_testkit::{Api, Installation, Proxy, Redis, eventually_eq, toggle};
use serde_json::json;

use super::{rows, set, with_all};
use crate::{outages::on_redis, residency::stock};

/// Those of the first 40 posts that are among the user's favourites.
async fn favourites(api: &Api, user: i64) -> Vec<i64> {
    let posts: Vec<i64> = (1..=40).collect();
    let page = api.feed("post", &posts, user).await.ok();
    let is_on = |post: &i64| page["items"][*post as usize - 1]["active"]["favourite"] == true;
    posts.iter().copied().filter(is_on).collect()
}

async fn checked(likes: &Installation) {
    likes.api(0).settle().await;
    assert_eq!(rows(likes, "cap_checks", "true").await, 0);
}

#[tokio::test]
async fn past_the_cap_the_oldest_edge_goes_and_its_count_and_events_follow() {
    let mut likes = with_all(Installation::shared()).partitions(4).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    set(&api, 9, "favourite", "8", true).await.ok();
    for post in [9, 3, 5, 1] {
        set(&api, post, "favourite", "7", true).await.ok();
        set(&api, post, "like", "7", true).await.ok();
    }
    eventually_eq(vec![1, 3, 5], || favourites(&api, 7)).await;
    let last = || async {
        let change = subscriber
            .changes("post.favourite")
            .into_iter()
            .find(|c| c["origin"] == "cap");
        change.map(|c| json!([c["item"], c["user"], c["active"], c["count"]]))
    };
    eventually_eq(Some(json!(["9", "7", false, 1])), last).await;
    eventually_eq(Some(1), || async {
        subscriber.counts("post.favourite").get("9").copied()
    })
    .await;

    // What is due outlasts the instance that took the writes.
    likes.consumers[0].stop().await;
    for post in 20..30 {
        set(&api, post, "favourite", "7", true).await.ok();
    }
    likes.apis[0].kill().await;
    likes.start().await;
    checked(&likes).await;
    assert_eq!(favourites(&api, 7).await, [27, 28, 29]);
    assert_eq!(rows(&likes, "edges", "user_id = '7'").await, 3 + 4);
}

#[tokio::test]
async fn a_user_at_the_cap_who_drops_one_and_adds_another_loses_no_third() {
    let likes = with_all(Installation::shared())
        .partitions(8)
        .apis(2)
        .start()
        .await;
    let swaps = (1..=8).map(async |user| {
        let (api, name) = (likes.api(user as usize % 2), user.to_string());
        for post in 1..=3 {
            set(&api, post, "favourite", &name, true).await.ok();
        }
        for post in 3..40 {
            set(&api, post, "favourite", &name, false).await.ok();
            set(&api, post + 1, "favourite", &name, true).await.ok();
        }
    });
    join_all(swaps).await;
    checked(&likes).await;
    for user in 1..=8 {
        assert_eq!(favourites(&likes.api(0), user).await, [1, 2, 40]);
    }
}

#[tokio::test]
async fn in_a_batch_an_addition_waits_for_the_removal_before_it() {
    let redis = Redis::start().await.unwrap();
    let network = Proxy::to(&redis.url()).await.unwrap();
    let mut likes = with_all(on_redis(network.url())).start().await;
    let api = likes.api(0);
    for post in [1, 2, 3] {
        set(&api, post, "favourite", "7", true).await.ok();
    }
    set(&api, 3, "favourite", "123454321", true).await.ok();
    checked(&likes).await;
    redis.command::<()>(&["FLUSHALL"]).await.unwrap();
    likes.stop().await;
    likes.start().await;
    set(&api, 4, "favourite", "8", true).await.ok();

    // Post 3 is cold, and its load is held up. Post 4 is resident.
    let hold = network.hold_at("123454321");
    let write = |item, active| toggle("post.favourite", item, 7, active);
    let writes = [write(3, false), write(4, true)];
    let meanwhile = async {
        hold.reached().await;
        let seen = api
            .client()
            .state(&Edge::new("post", 4, "favourite", 7))
            .await;
        drop(hold);
        seen
    };
    let (_, seen) = tokio::join!(api.batch(&writes), meanwhile);
    assert!(!seen.unwrap().active);
    checked(&likes).await;
    assert_eq!(favourites(&api, 7).await, [1, 2, 4]);
}

#[tokio::test]
async fn removals_are_made_from_an_item_too_large_for_redis_and_from_the_others() {
    let redis = Redis::start_with(&["--maxmemory", "4mb"]).await.unwrap();
    let setup = on_redis(redis.url()).kinds("[kinds.post.actions.like]\nmax_per_user = 1");
    let likes = setup.start().await;
    let (api, ledger) = (likes.api(0), &likes.namespace);
    stock(&likes, 1..=1, 60_000).await;
    // More users than a round takes are past the cap, and their oldest edge is on that item.
    stock(&likes, 2..=2, 5100).await;
    likes
        .sql(&format!(
            "INSERT INTO {ledger}.cap_checks (added, action, user_id) \
         SELECT 1, action, user_id FROM {ledger}.edges WHERE item = '2'"
        ))
        .await;
    for post in [3, 4] {
        api.like("post", post, 70_000).await.ok();
    }
    let oldest = || async { api.state("post", 3, 70_000).await.body["active"].take() };
    eventually_eq(json!(false), oldest).await;
    eventually_eq(60_000 - 5100, || rows(&likes, "edges", "item = '1'")).await;
}
