use std::time::Duration;

use like_testkit::{Standby, eventually_eq, toggle};
use serde_json::json;
use tokio::time::{Instant, interval, sleep};

use super::{Site, outbox_is_trimmed};
use crate::{
    crowd::answered,
    jobs::{like_all, start},
    likectl::likectl,
    outages::statistic,
    status::shows,
    toggles::state,
};

impl Site {
    /// Sets Redis's limit so that what it holds now is this share of it.
    async fn fill_redis_to(&self, share: f64) {
        let limit = statistic(&self.redis, "used_memory:").await as f64 / share;
        self.limit_redis(limit as u64).await;
    }

    async fn limit_redis(&self, bytes: u64) {
        let set = ["CONFIG", "SET", "maxmemory", &bytes.to_string()];
        self.redis.command::<()>(&set).await.unwrap();
    }

    /// Has new users like post 1 for this long. Returns how many were acknowledged.
    async fn keep_liking(&self, time: Duration) -> i64 {
        let (api, end) = (self.likes.api(0), Instant::now() + time);
        let (mut pace, mut users) = (interval(Duration::from_millis(100)), 0);
        while pace.tick().await < end {
            users += 1;
            answered(|| api.like("post", 1, 1_000_000 + users)).await;
        }
        users
    }

    async fn has_likes(&self, count: i64) {
        let api = self.likes.api(0);
        shows(&api, json!({ "/settled": true })).await;
        assert_eq!(self.likes.post_count(1).await, Some(count));
        assert_eq!(self.likes.ledger_rows("edges", "true").await, count);
        assert_eq!(
            answered(|| api.state("post", 1, 1)).await,
            state(true, count as u64)
        );
    }
}

async fn loses_nothing_when_away_for(mut site: Site, away: Duration) {
    let (api, standby) = (site.likes.api(0), site.lagging_standby().await);
    api.like("post", 1, 1).await.ok();
    api.settle().await;
    // Every instance has then polled the position that the standby lacks.
    shows(&api, json!({ "/partitions/0/backlog": 0 })).await;
    site.postgres.kill().await.unwrap();
    let acknowledged = site.keep_liking(away).await;
    site.fail_over(standby).await;
    site.has_likes(1 + acknowledged).await;
}

#[tokio::test]
async fn nothing_is_lost_in_a_failover_that_takes_longer_than_the_margin() {
    let site = Site::start(|setup| setup.apis(2)).await;
    loses_nothing_when_away_for(site, Duration::from_secs(65)).await;
}

#[tokio::test]
async fn nothing_is_lost_in_a_failover_while_redis_is_two_thirds_full() {
    let site = Site::start(|setup| setup).await;
    let filler = ["SETRANGE", "filler", "20000000", "x"];
    site.redis.command::<()>(&filler).await.unwrap();
    site.fill_redis_to(0.67).await;
    loses_nothing_when_away_for(site, Duration::from_secs(5)).await;
}

#[tokio::test]
async fn a_nearly_full_redis_evicts_its_sets_and_keeps_the_margin() {
    const USERS: i64 = 40_000;
    let mut site = Site::start(|setup| setup).await;
    let (api, standby) = (site.likes.api(0), site.lagging_standby().await);
    like_all(&api, 1..2, 0..USERS).await;
    api.settle().await;
    // A set that was just used cannot be evicted at once, and that must not cost any of the margin.
    let limit = statistic(&site.redis, "used_memory:").await as f64 / 0.94;
    api.like("post", 1, 1).await.ok();
    site.limit_redis(limit as u64).await;
    shows(&api, json!({ "/partitions/0/resident_items": 0 })).await;
    site.fill_redis_to(0.65).await;
    let more = site.keep_liking(Duration::from_secs(4)).await;
    site.limit_redis(0).await;
    site.fail_over(standby).await;
    site.has_likes(USERS + more).await;
}

#[tokio::test]
async fn an_erasure_of_users_waits_for_the_margin_and_does_not_shorten_it() {
    let mut site = Site::start(|setup| setup).await;
    let (api, standby) = (site.likes.api(0), site.lagging_standby().await);
    like_all(&api, 1..2, 1..3).await;
    let job = start(&api, json!({ "type": "erase_users", "users": [2] })).await;
    eventually_eq(1, || site.likes.ledger_rows("jobs", "stage = 'clear'")).await;
    let more = site.keep_liking(Duration::from_secs(5)).await;
    let waiting = api.job(&job).await.ok();
    assert_eq!(
        json!([waiting["state"], waiting["problem"]]),
        json!(["running", null])
    );
    site.fail_over(standby).await;
    site.has_likes(1 + more).await;
    api.like("post", 1, 2).await.problem(409);
    assert_eq!(answered(|| api.job(&job)).await["state"], "running");
}

#[tokio::test]
async fn accepting_a_loss_keeps_every_write_that_the_outbox_still_has() {
    let mut site = Site::start(|setup| setup).await;
    let api = site.likes.api(0);
    api.like("post", 1, 4).await.ok();
    api.settle().await;
    let standby = site.lagging_standby().await;
    like_all(&api, 1..2, 1..3).await;
    api.unlike("post", 1, 4).await.ok();
    api.settle().await;
    // With no memory and nothing left to evict, the outbox gives up those three writes.
    site.limit_redis(1).await;
    outbox_is_trimmed(&site.redis).await;
    site.limit_redis(0).await;
    answered(|| api.like("post", 1, 3)).await;

    // The first two repeat lost writes, and so change nothing in Redis.
    let later = [(1, true), (4, false), (5, true), (6, true), (6, false)];
    api.write_all(later.map(|(user, active)| toggle("post.like", 1, user, active)))
        .await;
    site.fail_over(standby).await;
    shows(&api, json!({ "/partitions/0/state": "lost" })).await;
    let likes = &site.likes;
    likectl(likes, "repair --accept-loss --yes").await.exits(0);
    site.has_likes(3).await;
    let users = likes.ledger_rows("edges", "user_id IN ('1', '3', '5')");
    assert_eq!(users.await, 3);
    likectl(likes, "verify").await.exits(0);
}

#[tokio::test]
async fn a_change_of_partitions_keeps_the_old_outbox_until_a_standby_has_the_change() {
    let mut site = Site::start(|setup| setup.partitions(1)).await;
    let (api, standby) = (site.likes.api(0), site.lagging_standby().await);
    let _streaming = Standby::of(&site.postgres).await.unwrap();
    api.like("post", 1, 1).await.ok();
    api.settle().await;
    site.likes.stop().await;
    site.likes.edit_config("partitions = 1", "partitions = 2");
    let changed = async {
        eventually_eq(2, || site.likes.ledger_rows("partitions", "true")).await;
        sleep(Duration::from_secs(2)).await;
    };
    tokio::select! {
        run = likectl(&site.likes, "migrate") => panic!("it ended at once: {}", run.stderr),
        () = changed => {}
    }
    site.fail_over(standby).await;
    site.likes.edit_config("partitions = 2", "partitions = 1");
    site.likes.start().await;
    site.has_likes(1).await;
}
