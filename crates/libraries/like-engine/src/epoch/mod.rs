//! Epochs. After a restart or a failover Redis may hold older data that looks whole, and an old
//! primary may live on for some seconds. Three rules make that safe.
//!
//! 1. Scripts trust a partition only on the primary that opened its epoch.
//! 2. An instance answers only within [`FRESH_FOR`] of starting a poll that showed the epoch open.
//! 3. A new epoch opens only more than [`FRESH_FOR`] after the ledger showed the old one closing,
//!    by a fence that is behind every write that could still be acknowledged.

mod broker_link;
mod gate;
#[cfg(test)]
mod simulation;
mod steps;

use std::{sync::Arc, time::Duration};

use like_core::Version;
use like_redis::{Store, StoreError};
use tokio::task::JoinSet;

use crate::error::Unavailable;
pub use broker_link::BrokerLink;
pub use gate::{Gate, Urgency};
pub use steps::{EpochStep, Opener, is_lost};

const FRESH_FOR: Duration = Duration::from_secs(1);

/// The tasks of an epoch. When any of them ends, the partition closes and its primary is found again.
pub type Tasks = JoinSet<Result<(), StoreError>>;

/// One epoch of one partition, as its tasks use it.
#[derive(Clone)]
pub struct Epoch {
    pub partition: u16,
    /// The epoch's first version.
    pub id: Version,
    /// Redis rejects calls through this once it no longer holds the epoch.
    pub store: Store,
    pub gate: Arc<Gate>,
}

impl Epoch {
    /// Waits until the gate knows whether this epoch may answer now.
    pub async fn admit(&self) -> Result<(), Unavailable> {
        self.gate.admit(self.partition, self.id).await
    }

    /// Waits up to `limit` until the ledger has this partition's writes through a version.
    pub async fn wait_for_ledger(
        &self,
        version: Version,
        limit: Duration,
        urgency: Urgency,
    ) -> Result<(), Unavailable> {
        (self.gate.wait_for(self.partition, version, limit, urgency)).await
    }

    /// The ledger's position in this epoch, as of the last poll.
    pub fn position(&self) -> Version {
        self.gate.position(self.partition, self.id).1
    }
}
