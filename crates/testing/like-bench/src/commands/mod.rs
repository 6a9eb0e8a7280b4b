//! One module for each subcommand. Without one, `compare` runs.

pub mod bytes;
mod chart;
pub mod client;
pub mod compare;
pub mod events;
pub mod likectl;
pub mod scale;
pub mod soak;
pub mod survey;
