//! The stores as production runs them: behind passwords and TLS, with replicas, or as a cluster.

mod authority;
mod brokers;
mod cluster;
mod guarded;
mod sentinel;
mod standby;

pub use self::authority::Authority;
pub use self::brokers::BrokerCluster;
pub use self::cluster::Cluster;
pub use self::guarded::{GuardedRedis, GuardedServers};
pub use self::sentinel::Sentinels;
pub use self::standby::Standby;

/// Of every guarded server. It holds each character that means something in a store's URL.
pub const PASSWORD: &str = "open-sesame@/:,+";
pub const SENTINEL_PASSWORD: &str = "watchword@/:,+";
