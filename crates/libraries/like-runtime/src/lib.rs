//! Configuration, telemetry and shutdown for the like service's programs.

pub mod config;
pub mod installation;
pub mod open_files;
pub mod share;
pub mod shutdown;
pub mod telemetry;

pub use config::{Config, postgres_url};
