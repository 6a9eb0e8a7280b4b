//! Everything but plain likes: groups, tallies, timed writes, a cap and jobs.
//!
//! They go to a kind of their own, `story`, from clients of their own, so that likes keep their
//! exact check.

pub mod audit;
pub mod client;
pub mod jobs;
