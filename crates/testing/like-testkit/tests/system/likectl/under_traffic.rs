//! verify and repair while people are liking.

use std::cell::Cell;

use futures_util::future::join_all;
use like_client::Write;
use like_testkit::{Api, Installation, eventually, eventually_eq};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::json;

use super::damage::{in_ledger, places, swap_member};
use super::{like_posts, likectl, own_redis};
use crate::{residency::stock, toggles::write};

/// Sends a batch until all of it is acknowledged.
pub async fn insist(api: &Api, writes: &[Write]) {
    eventually("a batch", || async {
        let outcomes = api.client().batch(writes).await.ok()?;
        outcomes.iter().all(Result::is_ok).then_some(())
    })
    .await;
}

/// Has ever new users like post 1, through two instances. `users` is the last of them.
async fn like_until(likes: &Installation, done: &Cell<bool>, users: &Cell<i64>) {
    let liker = async |number: usize| {
        while !done.get() {
            users.update(|users| users + 1);
            let like = write("post", 1, users.get(), true);
            insist(&likes.api(number % 2), &[like]).await;
        }
    };
    join_all((0..4).map(liker)).await;
}

#[tokio::test]
async fn live_traffic_raises_no_alarm_and_the_busiest_set_is_still_compared() {
    let (redis, stores) = own_redis(&[]).await;
    let setup = Installation::on(stores).setting("idle_after = \"1s\"");
    let likes = setup.partitions(2).apis(2).start().await;
    likes.api(0).like("post", 1, 1000).await.ok();
    let done = Cell::new(false);
    let traffic = join_all((0..4).map(async |seed| {
        let (api, mut random) = (likes.api(seed % 2), StdRng::seed_from_u64(seed as u64));
        while !done.get() {
            let posts = [1, random.random_range(2..6), random.random_range(6..=100)];
            let toggle = |post| write("post", post, random.random_range(1..9), random.random());
            insist(&api, &posts.map(toggle)).await;
        }
    }));
    let operator = async {
        for round in 0..30 {
            let command = if round % 10 == 9 { "repair" } else { "verify" };
            let mut request = json!({});
            loop {
                let reply = likes
                    .api(round % 2)
                    .post(&format!("/v1/{command}"), &request)
                    .await;
                if reply.status == 503 {
                    continue;
                }
                let page = reply.ok();
                assert_eq!(
                    (places(&page), &page["problems"]),
                    (vec![], &json!([])),
                    "{page}"
                );
                request["cursor"] = page["next"].clone();
                if page["next"].is_null() {
                    break;
                }
            }
        }
        swap_member(&redis, 1, "1000").await;
        let found = likectl(&likes, "verify --json").await.exits(1).json();
        assert_eq!(places(&found), ["redis 1"]);
        done.set(true);
    };
    tokio::join!(traffic, operator);
}

#[tokio::test]
async fn a_recount_while_people_are_liking_never_lands_an_older_count_on_a_newer() {
    let likes = Installation::shared().apis(2).consumers(2).start().await;
    let subscriber = likes.subscribe("*.*.count").await;
    let watch = "CREATE TABLE falls (was bigint, now bigint);
        CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS
            'BEGIN INSERT INTO falls VALUES (OLD.like_count, NEW.like_count); RETURN NULL; END';
        CREATE TRIGGER fall AFTER UPDATE ON posts FOR EACH ROW
            WHEN (NEW.like_count < OLD.like_count) EXECUTE FUNCTION note()";
    likes.sql(watch).await;
    like_posts(&likes.api(0), 1..=1).await;
    let (done, users) = (Cell::new(false), Cell::new(1));
    let traffic = like_until(&likes, &done, &users);
    let operator = async {
        // An edge that only the ledger has makes the count too low, and the set too small.
        for user in -3..0 {
            let plant = format!("INSERT INTO edges VALUES (now(), $LIKE, '1', '{user}')");
            in_ledger(&likes, &plant).await;
            let report = likectl(&likes, "repair --json").await.exits(0).json();
            assert_eq!(places(&report), ["ledger 1"]);
            assert_eq!(
                likes.api(1).state("post", 1, user).await.ok()["active"],
                true
            );
        }
        done.set(true);
    };
    tokio::join!(traffic, operator);

    likes.api(0).settle().await;
    let total = users.get() + 3;
    likectl(&likes, "verify").await.exits(0);
    assert_eq!(likes.post_count(1).await, Some(total));
    assert_eq!(likes.number("SELECT count(*) FROM falls").await, Some(0));
    let told = || async { subscriber.counts("post.like").remove("1") };
    eventually_eq(Some(total as u64), told).await;
    let sent = |event: like_testkit::Event| {
        let number = |name| event.body["counts"][0][name].as_i64();
        (number("version"), number("count"))
    };
    let mut sent: Vec<_> = subscriber.events().into_iter().map(sent).collect();
    sent.sort();
    assert!(sent.is_sorted_by_key(|(_, count)| count), "{sent:?}");
}

#[tokio::test]
async fn a_wrong_count_that_a_busy_large_set_was_loaded_with_is_mended() {
    const LIKERS: i64 = 9000;
    for error in [5, -5000] {
        let likes = Installation::shared().apis(2).start().await;
        stock(&likes, 1..=1, LIKERS as u64).await;
        in_ledger(
            &likes,
            &format!("UPDATE counts SET count = count + {error}"),
        )
        .await;
        likes.api(0).like("post", 1, 1).await.ok();
        let (done, users) = (Cell::new(false), Cell::new(LIKERS));
        let traffic = like_until(&likes, &done, &users);
        let operator = async {
            likectl(&likes, "repair").await.exits(0).says("mended");
            done.set(true);
        };
        tokio::join!(traffic, operator);

        likes.api(0).settle().await;
        likectl(&likes, "verify").await.exits(0);
        assert_eq!(likes.post_count(1).await, Some(users.get()));
    }
}
