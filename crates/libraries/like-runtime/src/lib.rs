//! Configuration, telemetry, broker access and shutdown for the like service's programs.

pub mod broker;
pub mod config;
pub mod installation;
pub mod open_files;
pub mod postgres_url;
pub mod share;
pub mod shutdown;
pub mod telemetry;

pub use config::Config;
