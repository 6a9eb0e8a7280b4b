//! The operator's side of the like service: jobs, verify and repair, the column sweep and the status.
//!
//! All of it reads the ledger directly, and reaches Redis only through the engine's operations.

mod admin;
mod column_sweep;
pub mod gauges;
mod jobs;
mod metrics;
mod status;
#[cfg(test)]
mod tests;
mod verify;

pub use admin::Admin;
pub use verify::{VerifyError, VerifyOptions};
