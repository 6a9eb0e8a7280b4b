#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

#[cfg(feature = "schema")]
mod asyncapi;
mod event;
mod id;

#[cfg(feature = "schema")]
pub use asyncapi::asyncapi;
pub use event::{Change, Changed, Count, Counts, Origin, SCHEMA, milliseconds};
pub use id::{Id, IdError, IdType, MAX_TEXT_BYTES};
