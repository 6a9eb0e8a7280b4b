//! Epochs. After a restart or a failover Redis may hold older data that looks whole, and an old
//! primary may live on for some seconds. Three rules make that safe.
//!
//! 1. Scripts trust a partition only on the primary that opened its epoch.
//! 2. An instance answers only within [`FRESH_FOR`] of starting a poll that showed the epoch open.
//! 3. A new epoch opens only more than [`FRESH_FOR`] after the ledger showed the old one closing,
//!    by a fence that is behind every write that could still be acknowledged.

mod fence;
mod gate;
#[cfg(test)]
mod simulation;
mod steps;

use std::time::Duration;

pub use fence::Fencer;
pub use gate::Gate;
pub use steps::{Opener, Step, is_lost};

pub const FRESH_FOR: Duration = Duration::from_secs(1);
