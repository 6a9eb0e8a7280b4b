use futures_util::future::join_all;
use like_testkit::{Installation, eventually_eq, toggle};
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

#[tokio::test]
async fn a_full_batch_to_the_largest_group_keeps_its_order() {
    let emoji = |n| format!("[kinds.post.actions.e{n}]\ngroup = 'emoji'\n");
    let kinds: String = (0..64).map(emoji).collect();
    let likes = Installation::shared()
        .kinds(&kinds)
        .partitions(2)
        .start()
        .await;
    let api = likes.api(0);
    let write = |n: u64| toggle(&format!("post.e{}", n / 20), n % 20, 7, true);
    // It takes dozens of the broker's confirms in turn, so on a busy machine its end may get 503.
    // Such a write is sent again, and may then have happened already.
    let (mut rest, mut sent_before) = (Vec::from_iter((0..1000).map(write)), false);
    while !rest.is_empty() {
        let (reply, size) = (api.batch(&rest).await.ok(), rest.len());
        let mut results = reply["results"].as_array().unwrap().iter();
        rest.retain(|_| {
            let result = results.next().unwrap();
            let is_refused = result["error"]["status"] == 503;
            let changed = !sent_before || result["changed"] == true;
            assert!(
                is_refused || *result == written(true, changed, 1),
                "{result}"
            );
            is_refused
        });
        assert!(rest.len() < size, "{reply}");
        sent_before = true;
    }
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
