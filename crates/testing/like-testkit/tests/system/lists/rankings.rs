//! Rankings against a model that counts every edge, and turning them on and off.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use chrono::Utc;
use like_client::Listing;
use like_testkit::{Api, Installation, eventually_eq};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use super::{dated, plant, setup, toggle};
use crate::{interactions::tally, jobs, likectl::likectl};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const WINDOWS: [i64; 8] = [60, 1500, HOUR, 3 * HOUR, 4 * HOUR, DAY, 7 * DAY, 30 * DAY];

fn top(limit: usize, window: Option<i64>) -> Listing {
    let top = Listing::new().limit(limit);
    match window {
        Some(seconds) => top.window(Duration::from_secs(seconds.cast_unsigned())),
        None => top,
    }
}

/// The time of each like that is on, by item and user.
#[derive(Default)]
struct Model(BTreeMap<(i64, i64), i64>);

impl Model {
    /// Likes that are new, at all ages, and unlikes of some that are not.
    async fn stir(&mut self, api: &Api, random: &mut StdRng, users: std::ops::Range<i64>) {
        let (now, mut writes) = (Utc::now().timestamp(), Vec::new());
        self.0.retain(|&(item, user), at| {
            let stays = random.random_bool(0.7);
            if !stays {
                writes.push(toggle("post.like", item, user, false));
            } else if random.random_bool(0.1) && *at < now - 2 {
                // Off and on again moves a like to its new time.
                writes.push(dated(toggle("post.like", item, user, false), *at + 1));
                *at = random.random_range(*at + 2..=now);
                writes.push(dated(toggle("post.like", item, user, true), *at));
            }
            stays
        });
        for user in users {
            let horizon = [600, 4 * HOUR, 2 * DAY, 40 * DAY][random.random_range(0..4)];
            // Each age has its own favourites, so that no bucket's order is the window's.
            let at = now - random.random_range(0..horizon);
            let rank = 150f64.powf(random.random()) as i64;
            let item = (rank + at / HOUR % 3 * 5 + at / DAY % 2 * 7) % 150;
            let at = if user % 50 == 0 { 0 } else { at };
            self.0.insert((item, user), at);
            writes.push(dated(toggle("post.like", item, user, true), at));
        }
        api.write_all(writes).await;
    }

    fn ranking(&self, window: Option<i64>, limit: usize, now: i64) -> Value {
        let start = window.map_or(0, |window| {
            let step = if window <= 3 * HOUR { 60 } else { HOUR };
            (now - window) / step * step
        });
        let mut counts = BTreeMap::new();
        for ((item, _), _) in self.0.iter().filter(|(_, at)| **at >= start) {
            *counts.entry(item.to_string()).or_insert(0) += 1;
        }
        let mut counts = Vec::from_iter(counts);
        counts.sort_by_key(|(_, count)| Reverse(*count));
        let entry = |(item, count)| json!({ "item": item, "count": count });
        json!({ "entries": Vec::from_iter(counts.into_iter().take(limit).map(entry)) })
    }

    async fn check(&self, api: &Api, limits: &[usize]) {
        for window in WINDOWS.map(Some).into_iter().chain([None]) {
            for &limit in limits {
                let top = top(limit, window);
                let before = self.ranking(window, limit, Utc::now().timestamp());
                let reply = api.ranking("post.like", &top).await.ok();
                // The minute may have turned meanwhile.
                if reply != before {
                    let after = self.ranking(window, limit, Utc::now().timestamp());
                    assert_eq!(reply, after, "{top:?}");
                }
            }
        }
    }
}

#[tokio::test]
async fn every_window_agrees_with_counting_the_edges_through_backdated_likes_and_unlikes() {
    let likes = setup().start().await;
    let (api, mut model) = (likes.api(0), Model::default());
    let mut random = StdRng::seed_from_u64(4);
    for round in 0..3 {
        let users = round * 2000..(round + 1) * 2000;
        model.stir(&api, &mut random, users).await;
        model.check(&api, &[1, 3, 10, 1000]).await;
    }
    let edges = model.0.keys();
    api.write_all(edges.map(|e| toggle("post.like", e.0, e.1, false)))
        .await;
    Model::default().check(&api, &[10]).await;
    // A bucket that has expired meanwhile is no longer updated, and waits to be deleted.
    let is_kept = "span = 0 OR start >= floor(date_part('epoch', now()) / 60) \
                   - CASE span WHEN 1 THEN 190 ELSE 31 * 24 * 60 END";
    assert_eq!(likes.ledger_rows("buckets", is_kept).await, 0);
}

#[tokio::test]
async fn an_item_that_leads_no_bucket_still_wins_the_window() {
    let likes = setup().start().await;
    let (api, mut model) = (likes.api(0), Model::default());
    let now = Utc::now().timestamp();
    // On each of two days, 600 others have as many likes as item 999 and come before it.
    for day in [1, 2] {
        let items = (0..600).map(|n| day * 10_000 + n).chain([999]);
        (model.0).extend(items.map(|item| ((item, day), now - day * DAY)));
    }
    let like = |(&(item, user), &at)| dated(toggle("post.like", item, user, true), at);
    api.write_all(model.0.iter().map(like)).await;
    assert_eq!(
        model.ranking(Some(7 * DAY), 1, now)["entries"][0]["item"],
        "999"
    );
    model.check(&api, &[1, 20]).await;
}

#[tokio::test]
async fn turning_rankings_on_counts_the_past_and_only_migrate_turns_them_off() {
    let (on, off) = ("rankings = true", "rankings = false");
    let kinds = format!("[kinds.post.actions.like]\n{off}");
    let mut likes = Installation::shared().kinds(&kinds).start().await;
    let (api, mut model) = (likes.api(0), Model::default());
    let mut random = StdRng::seed_from_u64(5);
    model.stir(&api, &mut random, 0..1000).await;
    api.settle().await;
    assert_eq!(likes.ledger_rows("buckets", "true").await, 0);

    // The consumer keeps its old configuration, and applies writes while the past is counted.
    likes.edit_config(off, on);
    let stores = likes.stores.clone();
    likes.add_api(&stores);
    tokio::join!(likes.start(), model.stir(&api, &mut random, 1000..2000));
    let ranked = likes.api(1);
    model.stir(&api, &mut random, 2000..3000).await;
    model.check(&ranked, &[10]).await;

    likes.edit_config(on, off);
    likes.consumers[0].stop().await;
    likes.start().await;
    model.stir(&api, &mut random, 3000..3500).await;
    model.check(&ranked, &[10]).await;

    let migrate = likectl(&likes, "migrate").await;
    migrate.exits(2).says("post.like").says("--yes");
    likectl(&likes, "migrate --yes").await.exits(0);
    model.stir(&api, &mut random, 3500..3600).await;
    ranked
        .ranking("post.like", &Listing::new())
        .await
        .problem(503);
    assert_eq!(likes.ledger_rows("buckets", "true").await, 0);
}

#[tokio::test]
async fn a_tally_is_ranked_by_what_it_counted() {
    let likes = setup().start().await;
    let api = likes.api(0);
    for post in [1, 2, 2, 3, 2, 3] {
        tally(&api, post, "view", None, None).await.ok();
    }
    let expected = json!([{ "item": "2", "count": 3 }, { "item": "3", "count": 2 }]);
    for window in [None, Some(600), Some(30 * DAY)] {
        let reply = api.ranking("post.view", &top(2, window)).await;
        assert_eq!(reply.ok()["entries"], expected);
    }
}

#[tokio::test]
async fn buckets_that_no_window_reaches_expire() {
    let likes = setup().start().await;
    let (api, ledger) = (likes.api(0), &likes.namespace);
    api.like("post", 1, 7).await.ok();
    api.settle().await;
    let spans = format!("SELECT sum(span + 1) FROM {ledger}.buckets");
    assert_eq!(likes.number(&spans).await, Some(1 + 2 + 61 + 1441));
    for (days, left) in [(1, 1 + 61 + 1441), (31, 1)] {
        let age =
            format!("UPDATE {ledger}.buckets SET start = start - {days} * 1440 WHERE span > 0");
        likes.sql(&age).await;
        eventually_eq(Some(left), || likes.number(&spans)).await;
    }
}

#[tokio::test]
async fn a_recount_reaches_the_ranking_of_all_time() {
    let likes = setup().start().await;
    let (api, ledger) = (likes.api(0), &likes.namespace);
    api.write_all([1, 2].map(|post| toggle("post.like", post, 7, true)))
        .await;
    api.settle().await;
    plant(&likes, "post.like", "VALUES (1, 8, 0), (3, 8, 0)").await;
    let delete = format!("DELETE FROM {ledger}.edges WHERE item = '2'");
    likes.sql(&delete).await;
    likectl(&likes, "repair post.like --yes").await.exits(0);
    assert_eq!(
        api.ranking("post.like", &Listing::new()).await.ok()["entries"],
        json!([{ "item": "1", "count": 2 }, { "item": "3", "count": 1 }])
    );
}

#[tokio::test]
async fn suspending_restoring_and_erasing_reach_rankings_and_totals_and_leave_no_row() {
    let likes = setup().setting(crate::jobs::SHORT_MARGIN).start().await;
    let (api, mut model) = (likes.api(0), Model::default());
    let now = Utc::now().timestamp();
    let by_one = (0..1100).map(|post| ((post, 1), now - post * 600));
    (model.0).extend(by_one.chain([((5, 2), now), ((6, 2), now)]));
    let like = |(&(item, user), &at)| dated(toggle("post.like", item, user, true), at);
    api.write_all(model.0.iter().map(like)).await;
    tally(&api, 5, "view", None, None).await.ok();
    let total = async || api.totals(1).await.ok()["counts"]["post"]["like"].take();
    assert_eq!(total().await, 1100);

    let of_one = |job| json!({ "type": job, "users": [1] });
    let without_one = Model([((5, 2), now), ((6, 2), now)].into());
    for (job, model, likes) in [
        ("suspend_users", &without_one, 0),
        ("restore_users", &model, 1100),
        ("erase_users", &without_one, 0),
    ] {
        jobs::run(&api, of_one(job)).await;
        model.check(&api, &[1000]).await;
        assert_eq!(total().await, likes, "{job}");
    }
    let totals = format!("SELECT count(*) FROM {}.totals", likes.namespace);
    assert_eq!(likes.number(&totals).await, Some(0));

    let erase = json!({ "type": "erase_items", "kind": "post", "items": [5] });
    jobs::run(&api, erase).await;
    assert_eq!(likes.ledger_rows("buckets", "item <> '6'").await, 0);
    assert_eq!(likes.ledger_rows("buckets", "item = '6'").await, 4);
}
