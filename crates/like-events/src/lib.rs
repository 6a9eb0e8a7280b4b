#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod event;
mod id;

pub use event::{Change, Changed, Count, Counts, Origin, SCHEMA, milliseconds};
pub use id::{Id, IdError, IdType, MAX_TEXT_BYTES};
