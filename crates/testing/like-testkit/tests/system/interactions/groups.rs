use std::time::Duration;

use futures_util::future::join_all;
use like_testkit::{Installation, Proxy, Stores, eventually_eq, toggle};
use serde_json::json;

use super::{post, rows, set, with_all};
use crate::toggles::written;

#[tokio::test]
async fn a_switch_moves_both_counts_and_columns_and_sends_both_events() {
    let likes = with_all(Installation::shared()).start().await;
    let (api, subscriber) = (likes.api(0), likes.subscribe("#").await);
    set(&api, 1, "like", "8", true).await.ok();
    set(&api, 1, "like", "7", true).await.ok();
    set(&api, 1, "favourite", "7", true).await.ok();
    assert_eq!(
        set(&api, 1, "dislike", "7", false).await.ok(),
        written(false, false, 0)
    );
    assert_eq!(post(&api, 1, 7).await["active"]["like"], true);

    assert_eq!(
        set(&api, 1, "dislike", "7", true).await.ok(),
        written(true, true, 1)
    );
    let seen = post(&api, 1, 7).await;
    assert_eq!(
        seen["active"],
        json!({ "like": false, "dislike": true, "favourite": true })
    );
    assert_eq!(seen["counts"]["like"], 1);
    api.settle().await;
    let columns = "SELECT like_count * 10 + dislike_count FROM posts WHERE id = 1";
    assert_eq!(likes.number(columns).await, Some(11));

    let last = |action| subscriber.changes(action).pop().unwrap_or_default();
    eventually_eq(json!("group"), || async {
        last("post.like")["origin"].take()
    })
    .await;
    eventually_eq(json!("user"), || async {
        last("post.dislike")["origin"].take()
    })
    .await;
    let (off, on) = (last("post.like"), last("post.dislike"));
    assert_eq!(
        (&off["user"], &off["active"], &off["count"]),
        (&json!("7"), &json!(false), &json!(1))
    );
    assert_eq!(off["version"].as_i64().unwrap() + 1, on["version"]);
}

#[tokio::test]
async fn when_like_and_dislike_race_exactly_one_is_on_at_every_moment() {
    let likes = with_all(Installation::shared()).apis(2).start().await;
    set(&likes.api(0), 1, "like", "7", true).await.ok();
    let race = (0..200).map(async |round| {
        let api = likes.api(round / 2 % 2);
        set(&api, 1, ["like", "dislike"][round % 2], "7", true)
            .await
            .ok();
        let seen = post(&api, 1, 7).await;
        let (counts, active) = (&seen["counts"], &seen["active"]);
        assert_ne!(active["like"], active["dislike"], "{seen}");
        assert_eq!(counts["like"], u8::from(active["like"] == true), "{seen}");
        assert_eq!(
            counts["dislike"],
            u8::from(active["dislike"] == true),
            "{seen}"
        );
    });
    join_all(race).await;
    likes.api(0).settle().await;
    assert_eq!(rows(&likes, "edges", "true").await, 1);
}

/// A group of the actions `post.e0`, `post.e1` and so on.
fn emoji(actions: usize) -> String {
    let action = |n| format!("[kinds.post.actions.e{n}]\ngroup = 'emoji'\n");
    (0..actions).map(action).collect()
}

#[tokio::test]
async fn every_item_of_a_long_page_is_read_at_one_instant() {
    let likes = Installation::shared().kinds(&emoji(7)).start().await;
    let api = likes.api(0);
    let page: Vec<u64> = (0..1000).collect();
    // A read is cut after every 1,000 sets or so, and each such place lies in one of these items.
    let switched: Vec<u64> = (1..7).map(|cut| cut * 1000 / 7).collect();
    let switch_to = |action| {
        api.write_all(
            switched
                .iter()
                .map(move |item| toggle(action, item, 7, true)),
        )
    };
    switch_to("post.e0").await;
    let switch = async {
        loop {
            switch_to("post.e6").await;
            switch_to("post.e0").await;
        }
    };
    let read = async {
        for _ in 0..40 {
            let seen = api.feed("post", &page, 7).await.ok();
            for &item in &switched {
                let item = &seen["items"][item as usize];
                let actions = item["active"].as_object().unwrap().values();
                assert_eq!(actions.filter(|on| **on == true).count(), 1, "{item}");
            }
        }
    };
    tokio::select! {
        () = read => {}
        () = switch => {}
    }
}

#[tokio::test]
async fn a_full_batch_to_the_largest_group_keeps_its_order() {
    let likes = Installation::shared()
        .kinds(&emoji(64))
        .partitions(2)
        .start()
        .await;
    let api = likes.api(0);
    let write = |n: u64| toggle(&format!("post.e{}", n / 20), n % 20, 7, true);
    let writes: Vec<_> = (0..1000).map(write).collect();
    assert_eq!(
        api.batch(&writes).await.ok()["results"],
        json!(vec![written(true, true, 1); 1000])
    );
    api.settle().await;
    let last = format!(
        "action = (SELECT id FROM {}.actions WHERE name = 'post.e49')",
        likes.namespace
    );
    assert_eq!(
        (
            rows(&likes, "edges", "true").await,
            rows(&likes, "edges", &last).await
        ),
        (20, 20)
    );
}

#[tokio::test]
async fn a_batch_that_takes_many_calls_to_redis_does_not_wait_for_each_confirm_in_turn() {
    let mut likes = Installation::shared()
        .kinds(&emoji(64))
        .apis(0)
        .prepare()
        .await;
    let broker = Proxy::to(&likes.stores.amqp_url).await.unwrap();
    likes.add_api(&Stores {
        amqp_url: broker.url(),
        ..Stores::shared()
    });
    likes.start().await;
    let api = likes.api(0);
    api.write(toggle("post.e0", 1, 0, true)).await.ok();
    // A call takes 15 of these writes, and 67 confirms in turn would pass the deadline.
    broker.slow_down(Duration::from_millis(100));
    let write = |user| toggle("post.e0", 1, user, true);
    let writes: Vec<_> = (1..=1000).map(write).collect();
    let in_order: Vec<_> = (2..=1001).map(|count| written(true, true, count)).collect();
    assert_eq!(api.batch(&writes).await.ok()["results"], json!(in_order));
}

#[tokio::test]
async fn nobody_follows_themselves() {
    let likes = with_all(Installation::shared()).start().await;
    let api = likes.api(0);
    let follow = |item| api.write(toggle("user.follow", item, 7, true));
    assert_eq!(follow("007").await.problem(422)["field"], "user");
    assert_eq!(follow("8").await.ok(), written(true, true, 1));
    let own = toggle("user.follow", 7, 7, true);
    assert_eq!(
        api.batch(&[own]).await.ok()["results"][0]["error"]["status"],
        422
    );
    assert_eq!(
        set(&api, 7, "like", "7", true).await.ok(),
        written(true, true, 1)
    );
}
