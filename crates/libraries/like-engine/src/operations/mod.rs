//! What jobs, verify, repair and the status may ask of the engine, besides writes. They never get a
//! Redis connection, so every rule about epochs and resident sets is enforced in this crate.

mod erasure;
mod items;
mod journal;
mod report;
mod sets;

use std::sync::Arc;

pub use erasure::TrimProgress;
pub use like_redis::{Compared, Listed, Outcome, WriteStatus};
pub use report::{PartitionReport, RedisReport};
pub use sets::{ResidentSets, ToggleWrites};

use crate::{engine::Engine, error::Unavailable, partition::OpenPartition};

impl Engine {
    /// Whether this instance relays the first partition. Work that only one instance needs to do
    /// runs there. Two instances can briefly both be the leader.
    pub fn is_leader(&self) -> bool {
        let first = &self.partitions[0];
        first.holds_lease() && first.open().is_ok()
    }

    /// Fails if any partition is closed.
    pub fn check_serving(&self) -> Result<(), Unavailable> {
        (self.partitions.iter()).try_for_each(|partition| partition.open().map(drop))
    }

    /// Also fails unless the ledger has just confirmed every partition's epoch.
    pub async fn check_epochs(&self) -> Result<(), Unavailable> {
        for partition in &self.partitions {
            partition.open()?.epoch.admit().await?;
        }
        Ok(())
    }

    fn open_partition(&self, partition: usize) -> Result<Arc<OpenPartition>, Unavailable> {
        self.partitions[partition].open()
    }
}
