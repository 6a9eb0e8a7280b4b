//! Redis's failovers, and its memory limit.

use std::{sync::atomic::Ordering, time::Duration};

use anyhow::{Context, Result};
use like_testkit::{Proxy, Redis, wait_for};
use rand::Rng;
use redis::InfoDict;
use tokio::time::sleep;

use super::Injection;
use crate::{
    fault::Part,
    large_sets::{self, LARGEST, TOO_SMALL_FOR_LARGEST},
};

/// The services look at Redis's memory more often than this.
const UNTIL_NOTICED: Duration = Duration::from_millis(500);

impl Injection<'_> {
    /// For a while each instance has a primary of its own, and the new one lacks the last writes.
    /// `split` also cuts the old primary's instance from the other stores, silently if it is true.
    pub(super) async fn fail_over(&mut self, split: Option<bool>) -> Result<()> {
        let primary = &self.rig.redis;
        let (replica, mut replication) = (Redis::start().await?, Proxy::to(&primary.url()).await?);
        configure(primary, "repl-diskless-sync-delay", "0").await?;
        follow(&replica, replication.address().port()).await?;
        wait_for("the replica to catch up", || async {
            let state: InfoDict = replica.command(&["INFO", "replication"]).await.ok()?;
            state
                .get::<String>("master_link_status")
                .filter(|link| link == "up")
        })
        .await?;
        // A first replica gives its primary a new replication id, and so a new epoch.
        self.recorder.writes_flow_after(self.recorder.now()).await?;

        let stays = [Part::Relay, Part::Relay, Part::Follower][self.random.random_range(0..3)];
        let second = self.rig.find(stays).await?;
        replication.silence();
        sleep(Duration::from_millis(self.random.random_range(0..300))).await;
        self.strike();
        replication.cut().await;
        replica.command::<()>(&["REPLICAOF", "NO", "ONE"]).await?;
        let other_stores = [Part::RabbitMq, Part::Postgres].map(Some);
        if let Some(silent) = split {
            // Both go at the same moment, however long it takes to close their connections.
            for silent in [true, silent] {
                for store in other_stores {
                    self.sever(Some(second), store, silent).await;
                }
            }
        }
        for proxy in self.rig.proxies(Some(1 - second), Some(Part::Redis)) {
            proxy.retarget(&replica.url())?;
            proxy.cut().await;
            proxy.restore().await?;
        }
        sleep(self.length).await;
        if split.is_some() {
            for store in other_stores {
                self.rejoin(Some(second), store).await?;
            }
        }
        // The other instance's open connections stay with the old primary.
        for proxy in self.rig.proxies(None, Some(Part::Redis)) {
            proxy.retarget(&replica.url())?;
        }
        let mut old = std::mem::replace(&mut self.rig.redis, replica);
        sleep(Duration::from_millis(1500)).await;
        if self.random.random() {
            follow(&old, self.rig.redis.port()).await?;
            sleep(Duration::from_millis(500)).await;
        }
        old.kill().await?;
        self.rig.earlier_redis_logs += &old.log();
        Ok(())
    }

    pub(super) async fn limit_memory(&mut self) -> Result<()> {
        let memory: InfoDict = self.rig.redis.command(&["INFO", "memory"]).await?;
        let used: u64 = memory
            .get("used_memory")
            .context("INFO has no used_memory")?;
        let limit = used * self.random.random_range(50..100) / 100;
        configure(&self.strike().redis, "maxmemory", &limit.to_string()).await?;
        sleep(self.length).await;
        configure(&self.rig.redis, "maxmemory", "0").await?;
        Ok(())
    }

    /// Makes the largest post busy while it cannot be loaded whole, and then while it is loaded.
    pub(super) async fn keep_a_set_partial(&mut self) -> Result<()> {
        let (recorder, length) = (self.recorder, self.length);
        let redis = &self.strike().redis;
        let holds = |at_least| {
            wait_for(
                "Redis to hold a part of the largest post",
                move || async move {
                    let loaded = large_sets::loaded_of_largest(redis).await.ok()?;
                    (at_least..large_sets::other_likes(LARGEST))
                        .contains(&loaded)
                        .then_some(())
                },
            )
        };
        configure(redis, "maxmemory", TOO_SMALL_FOR_LARGEST).await?;
        sleep(UNTIL_NOTICED).await;
        holds(0).await?;
        recorder.favours_largest.store(true, Ordering::Relaxed);
        holds(1).await?;
        sleep(length).await;
        configure(redis, "maxmemory", "0").await?;
        sleep(2 * UNTIL_NOTICED).await;
        recorder.favours_largest.store(false, Ordering::Relaxed);
        Ok(())
    }
}

async fn configure(redis: &Redis, setting: &str, value: &str) -> Result<()> {
    redis.command(&["CONFIG", "SET", setting, value]).await
}

async fn follow(replica: &Redis, port: u16) -> Result<()> {
    replica
        .command(&["REPLICAOF", "127.0.0.1", &port.to_string()])
        .await
}
