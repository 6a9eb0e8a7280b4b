//! Writes and reads likes, and keeps Redis, the broker and the ledger in step.
//!
//! [`Engine`] routes each request to its partitions. While a partition is open it runs the tasks in
//! `write`, `read`, `residency` and `relay`, each of which is given only what it uses.

mod batch;
mod engine;
mod epoch;
mod error;
mod metrics;
pub mod operations;
mod outbox;
mod partition;
mod read;
mod relay;
mod residency;
mod stopping;
#[cfg(test)]
mod tests;
mod write;

pub use engine::Engine;
pub use error::{EngineError, Unavailable};
