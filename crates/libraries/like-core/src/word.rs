//! Converts between an enum's variant and its name in JSON, for logs, labels and the ledger.

use std::fmt;

use serde::{
    Serialize,
    de::{
        DeserializeOwned,
        value::{Error, StrDeserializer},
    },
};

/// The word for a variant that has no fields.
pub fn word(variant: impl Serialize) -> String {
    fmt::from_fn(|f| variant.serialize(f)).to_string()
}

pub fn of_word<T: DeserializeOwned>(word: &str) -> Result<T, Error> {
    T::deserialize(StrDeserializer::new(word))
}
