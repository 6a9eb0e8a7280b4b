//! Writes and reads likes, and keeps Redis, the broker and the ledger in step.

pub mod batch;
pub mod blocked_users;
pub mod catch_up;
pub mod epoch;
pub mod instance;
pub mod likes;
pub mod lists;
pub mod metrics;
pub mod operations;
pub mod ownership;
pub mod partition;
pub mod relay;
pub mod residency;
pub mod serving;
pub mod setback;
pub mod stopping;
pub mod unavailable;

pub use likes::Engine;
pub use setback::EngineError;
pub use unavailable::Unavailable;
