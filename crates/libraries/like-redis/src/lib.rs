//! The like service's item sets, outbox and leases in Redis.
//!
//! All of a partition's keys share a hash tag, so one primary holds them. We find that primary
//! ourselves and talk to it directly, whether Redis runs alone, with Sentinel or as a Cluster. No
//! client library ever sends a call again behind our back.

mod audit;
mod bars;
mod epoch;
mod erased;
mod error;
mod eviction;
mod installation;
mod journal;
mod keys;
mod loading;
mod operator;
mod outbox;
mod reads;
mod roster;
mod scripts;
mod sets;
mod store;
#[cfg(test)]
mod tests;
mod topology;
mod writes;

pub use audit::{Compared, Comparison, Listed};
pub use bars::Barred;
pub use epoch::{Lease, State};
pub use error::StoreError;
pub use eviction::{Memory, Resident};
pub use loading::{Contents, Loader, Staging, Turn};
pub use outbox::{Cursors, Record};
pub use reads::{Held, Probe, Reading, Readings};
pub use roster::Roster;
pub use store::{Session, Store};
pub use topology::Topology;
pub use writes::{Attempt, Command, Mode, Outcome, StoredEdge, Verdict, Written};
