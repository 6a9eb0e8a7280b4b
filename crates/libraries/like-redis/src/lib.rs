//! The like service's item sets, outbox and leases in Redis.
//!
//! All of a partition's keys share a hash tag, so one primary holds them. This crate finds that
//! primary and talks to it directly, whether Redis runs alone, with Sentinel or as a Cluster. It does
//! not use the library's cluster client, which may send a write twice.

mod audit;
mod block_list;
mod epoch;
mod error;
mod eviction;
mod installation;
mod item_filter;
mod journal;
mod keys;
mod loading;
mod node;
mod operator;
mod outbox;
mod read;
mod record;
mod scripts;
mod store;
#[cfg(test)]
mod tests;
mod topology;
mod write;

pub use audit::{Compared, Comparison, Listed};
pub use block_list::BlockList;
pub use epoch::{Lease, State};
pub use error::StoreError;
pub use eviction::{Memory, Resident};
pub use item_filter::ItemFilterBuilder;
pub use loading::{Contents, LoadAttempt, LoadLock, Staging};
pub use outbox::{Cursors, Record};
pub use read::{Held, Probe, Reading, Readings};
pub use store::{RedisConnection, Store};
pub use topology::Topology;
pub use write::{Attempt, BatchOutcome, Command, Mode, Outcome, StoredEdge, WriteStatus};
