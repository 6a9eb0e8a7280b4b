//! The plain types that all layers of the like service share. This crate does no I/O.

mod format;
mod item;
mod job;
mod message;
mod scope;
mod word;
mod write;

pub use format::{FORMAT, NUMBERS, Unreadable, Version, decode, encode};
pub use item::{ActionName, Item, partition_of};
pub use job::{JobState, JobType};
pub use message::{Body, Message};
pub use scope::Scope;
pub use word::{of_word, word};
pub use write::{Entry, Op, Origin, Request, Write};
