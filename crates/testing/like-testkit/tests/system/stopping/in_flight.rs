//! A stop drops no request that is on its way.

use futures_util::future::join_all;
use like_client::{Edge, Error};
use like_testkit::{Api, Installation, Proxy, Service, Setup, Stores, eventually, eventually_eq};
use serde_json::json;

use crate::toggles::{state, write, written};

/// An installation whose like-api hears nothing from the broker, so that its writes wait.
async fn with_silent_broker(setup: Setup) -> (Installation, Proxy) {
    let mut likes = setup.apis(0).prepare().await;
    let broker = Proxy::to(&likes.stores.amqp_url).await.unwrap();
    likes.add_api(&Stores {
        amqp_url: broker.url(),
        ..Stores::shared()
    });
    likes.start().await;
    broker.silence();
    (likes, broker)
}

/// Stops the instance once Redis has the post's likes, and only then lets the broker confirm them.
async fn stop_at(service: &mut Service, broker: &mut Proxy, (post, user, count): (u64, u64, u64)) {
    let api = service.api();
    eventually_eq(state(true, count), || async {
        api.state("post", post, user).await.ok()
    })
    .await;
    service.terminate();
    eventually_eq(false, || api.is_ok("/readyz")).await;
    broker.restore().await.unwrap();
    let exit = service.exit().await;
    assert!(exit.success(), "{exit}");
}

#[tokio::test]
async fn a_stop_waits_for_a_request_whose_partitions_run_on_idle_workers() {
    let setup = Installation::shared().partitions(4).setting("workers = 4");
    let (mut likes, mut broker) = with_silent_broker(setup).await;
    let api = likes.api(0);
    let writes: Vec<_> = (1..=32).map(|post| write("post", post, 7, true)).collect();

    let stop = stop_at(&mut likes.apis[0], &mut broker, (32, 7, 1));
    let (reply, ()) = tokio::join!(api.batch(&writes), stop);
    let expected = vec![written(true, true, 1); writes.len()];
    assert_eq!(reply.ok()["results"], json!(expected));
}

#[tokio::test]
async fn a_stopping_api_answers_the_writes_that_wait_for_the_broker() {
    const WRITES: u64 = 20;
    let (mut likes, mut broker) = with_silent_broker(Installation::shared()).await;
    let api = likes.api(0);

    let writes = join_all((1..=WRITES).map(|user| api.like("post", 1, user)));
    let stop = stop_at(&mut likes.apis[0], &mut broker, (1, 1, WRITES));
    let (replies, ()) = tokio::join!(writes, stop);
    for reply in replies {
        assert_eq!(reply.ok()["changed"], true);
    }
    // No like-api is left to relay them, so they were with the broker before it ended.
    eventually_eq(Some(WRITES.cast_signed()), || likes.post_count(1)).await;
}

/// Likes a post as one new user after another, until the instance goes. Returns how many it took.
async fn like_until_refused(api: &Api, post: i64) -> i64 {
    for user in 0.. {
        match api
            .client()
            .toggle(&Edge::new("post", post, "like", user), true)
            .await
        {
            Ok(written) => assert_eq!(written.count, user + 1),
            Err(Error::Problem { problem, .. }) if problem.status == 503 => return user,
            Err(Error::Transport(_)) => return user,
            Err(error) => panic!("{error:?}"),
        }
    }
    unreachable!()
}

#[tokio::test]
async fn services_that_stop_under_load_count_exactly_what_was_acknowledged() {
    let mut likes = Installation::shared().partitions(4).start().await;
    let api = likes.api(0);

    let load = join_all((1..=32).map(|post| like_until_refused(&api, post)));
    let stop = async {
        eventually("the load to reach every post", || async {
            let least = likes
                .number("SELECT min(like_count) FROM posts WHERE id <= 32")
                .await;
            (least >= Some(5)).then_some(())
        })
        .await;
        assert!(likes.consumers[0].stop().await.success());
        likes.stop().await;
    };
    let (acknowledged, ()) = tokio::join!(load, stop);

    likes.start().await;
    api.settle().await;
    for (post, count) in (1..).zip(acknowledged) {
        assert_eq!(likes.post_count(post).await, Some(count), "post {post}");
    }
}
