//! What jobs, verify, repair and the status may ask of the engine, besides writes. They never get a
//! Redis session, so every rule about epochs and resident sets is enforced in this crate.

mod erasure;
mod items;
mod journal;
mod report;
mod sets;

use std::{sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use like_core::Version;
use tokio::time::timeout;

pub use erasure::TrimProgress;
pub use like_redis::{Compared, Listed, Outcome, Verdict};
pub use report::{PartitionReport, RedisReport};
pub use sets::{ResidentSets, ToggleWrites};

use crate::{likes::Engine, serving::Serving, unavailable::Unavailable};

impl Engine {
    /// Whether this instance relays the first partition. Work that only one instance needs to do
    /// runs there. Two instances can briefly both be the leader.
    pub fn is_leader(&self) -> bool {
        let first = &self.partitions()[0];
        first.holds_lease() && first.serving().is_ok()
    }

    /// Fails if any partition is closed.
    pub fn check_serving(&self) -> Result<(), Unavailable> {
        (self.partitions().iter()).try_for_each(|partition| partition.serving().map(drop))
    }

    /// Also fails unless the ledger has just confirmed every partition's epoch.
    pub async fn check_epochs(&self) -> Result<(), Unavailable> {
        for partition in self.partitions() {
            partition.serving()?.admit().await?;
        }
        Ok(())
    }

    /// The version of the last accepted write in each partition.
    pub async fn heads(&self) -> Result<Vec<Version>, Unavailable> {
        let partitions = self.partitions().iter();
        try_join_all(partitions.map(async |partition| partition.serving()?.head().await)).await
    }

    /// Waits until the ledger has reached a version in each partition.
    pub async fn wait_for_ledger(
        &self,
        versions: &[Version],
        limit: Duration,
    ) -> Result<(), Unavailable> {
        let waits = (0..).zip(versions);
        let waits = waits.map(|(partition, version)| self.instance.gate.reach(partition, *version));
        let reached = timeout(limit, try_join_all(waits)).await;
        reached.map_err(|_| Unavailable::Behind)?.map(drop)
    }

    /// Waits until the ledger has every write accepted so far, and returns the heads it waited for.
    pub async fn catch_up(&self, limit: Option<Duration>) -> Result<Vec<Version>, Unavailable> {
        let limit = limit.unwrap_or(Duration::MAX);
        let wait = async {
            let heads = self.heads().await?;
            self.wait_for_ledger(&heads, limit).await.map(|()| heads)
        };
        (timeout(limit, wait).await).unwrap_or(Err(Unavailable::Behind))
    }

    fn serving(&self, partition: usize) -> Result<Arc<Serving>, Unavailable> {
        self.partitions()[partition].serving()
    }
}
