//! A Redis primary and its replica, watched by three Sentinels.

use std::collections::HashMap;

use anyhow::{Context, Result};

use super::{Authority, GuardedRedis, PASSWORD, SENTINEL_PASSWORD};
use crate::wait::wait_for;

const SERVICE: &str = "main";

pub struct Sentinels {
    pub sentinels: Vec<GuardedRedis>,
    /// The first primary, and its replica.
    pub nodes: [GuardedRedis; 2],
}

impl Sentinels {
    /// Returns once a failover is possible.
    pub async fn start(tls: Option<&Authority>) -> Result<Self> {
        let primary = GuardedRedis::start(PASSWORD, tls, &[]).await?;
        let port = primary.port().to_string();
        let follow = ["--replicaof", "127.0.0.1", &port];
        let replica = GuardedRedis::start(PASSWORD, tls, &follow).await?;
        replica.wait_to_replicate().await?;

        let mut sentinels = Vec::new();
        for _ in 0..3 {
            sentinels.push(Self::watcher(primary.port(), tls).await?);
        }
        for sentinel in &sentinels {
            let knows_all = "slaves=1,sentinels=3";
            sentinel.wait_to_say(&["INFO"], knows_all).await?;
            wait_for("a Sentinel to hear from the replica", || async {
                let ask = ["SENTINEL", "REPLICAS", SERVICE];
                let replicas: Vec<HashMap<String, String>> = sentinel.command(&ask).await.ok()?;
                (replicas.first()?.get("master-link-status")? == "ok").then_some(())
            })
            .await?;
        }
        Ok(Self {
            sentinels,
            nodes: [primary, replica],
        })
    }

    /// A Sentinel that takes this port for the primary's, and cannot fail over on its own.
    pub async fn watcher(port: u16, tls: Option<&Authority>) -> Result<GuardedRedis> {
        let sentinel = GuardedRedis::start(SENTINEL_PASSWORD, tls, &["--sentinel"]).await?;
        for command in [
            format!("SENTINEL MONITOR {SERVICE} 127.0.0.1 {port} 2"),
            format!(
                "SENTINEL SET {SERVICE} auth-pass {PASSWORD} \
                 down-after-milliseconds 2000 failover-timeout 3000"
            ),
        ] {
            let words: Vec<&str> = command.split(' ').collect();
            sentinel.command::<()>(&words).await?;
        }
        Ok(sentinel)
    }

    pub fn url(&self) -> String {
        let hosts = GuardedRedis::url_of(&self.sentinels, "+sentinel");
        format!("{hosts}/{SERVICE}")
    }

    /// Has the last Sentinel promote the replica, although the primary is alive.
    pub async fn switch_over(&self) -> Result<()> {
        let sentinel = self.sentinels.last().context("there is no Sentinel")?;
        sentinel.command(&["SENTINEL", "FAILOVER", SERVICE]).await
    }
}
