//! Jobs, verify and repair, and the status.

mod admin;
pub mod audit;
pub mod column_sweep;
pub mod gauges;
pub mod jobs;
pub mod metrics;
pub mod status;

pub use admin::Admin;
