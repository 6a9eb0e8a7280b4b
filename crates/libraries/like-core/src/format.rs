//! The log format: how writes and messages are stored in the outbox and in the ledger queue.
//!
//! Values are encoded with postcard, which identifies fields and variants by their order and not by
//! their names. So add enum variants only at the end, and give any other change a new [`FORMAT`].

use serde::{Serialize, de::DeserializeOwned};

/// The number of a write within its partition. An epoch is named by its first version.
pub type Version = i64;

/// The range of versions, counts and times. Lua and JavaScript hold these numbers exactly.
pub const NUMBERS: std::ops::Range<i64> = 0..1 << 53;

/// The first byte of every encoded value.
pub const FORMAT: u8 = 1;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("it is not in log format {FORMAT}")]
    Format,
    #[error("it is malformed: {0}")]
    Malformed(#[from] postcard::Error),
    #[error("it holds a version, count or time that is out of range")]
    OutOfRange,
}

pub fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    postcard::to_extend(value, vec![FORMAT]).expect("log types serialize into memory")
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Unreadable> {
    match bytes.split_first() {
        Some((&FORMAT, rest)) => Ok(postcard::from_bytes(rest)?),
        _ => Err(Unreadable::Format),
    }
}
