//! Postgres fails over to a real streaming standby that lacks the last commits.

mod jobs;
mod lists;
mod margin;

use like_testkit::{Installation, Postgres, Redis, Setup, Standby, Stores, eventually_eq};

/// An installation on a Postgres and a Redis of its own.
struct Site {
    likes: Installation,
    postgres: Postgres,
    redis: Redis,
}

impl Site {
    async fn start(configure: impl FnOnce(Setup) -> Setup) -> Self {
        let (postgres, redis) = tokio::try_join!(Postgres::start(), Redis::start()).unwrap();
        let stores = Stores {
            database_url: postgres.url(),
            redis_url: redis.url(),
            ..Stores::shared()
        };
        let likes = configure(Installation::on(stores)).start().await;
        likes.api(0).settle().await;
        Self {
            likes,
            postgres,
            redis,
        }
    }

    /// A standby that has everything so far, and will get nothing more.
    async fn lagging_standby(&self) -> Standby {
        let mut standby = Standby::of(&self.postgres).await.unwrap();
        standby.fall_behind(&self.postgres).await.unwrap();
        standby
    }

    async fn fail_over(&mut self, standby: Standby) {
        standby.take_over(&mut self.postgres).await.unwrap();
        self.postgres.promote().await.unwrap();
    }
}

/// Waits until no partition's outbox holds a write.
pub async fn outbox_is_trimmed(redis: &Redis) {
    let count = "local n = 0 for _, key in ipairs(redis.call('KEYS', '*:outbox')) do \
                 n = n + redis.call('XLEN', key) end return n";
    let kept = || async { redis.command::<i64>(&["EVAL", count, "0"]).await.unwrap() };
    eventually_eq(0, kept).await;
}
