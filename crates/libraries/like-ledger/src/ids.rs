//! Ids and actions as queries take and return them.

use like_core::{ActionName, Item};
use like_events::Id;
use serde::de::DeserializeOwned;

use crate::LedgerError;

pub(crate) fn texts(ids: &[Id]) -> Vec<&str> {
    ids.iter().map(Id::as_str).collect()
}

pub(crate) fn numbers(actions: &[ActionName]) -> Vec<i32> {
    actions.iter().map(ActionName::number).collect()
}

/// The items' actions, and their ids.
pub(crate) fn keys<'a>(items: impl IntoIterator<Item = &'a Item>) -> (Vec<i32>, Vec<&'a str>) {
    let key = |item: &'a Item| (item.action.number(), item.id.as_str());
    items.into_iter().map(key).unzip()
}

pub(crate) fn stored_id(text: &str) -> Result<Id, LedgerError> {
    (text.parse()).map_err(|_| LedgerError::Corrupt("an id that is not valid"))
}

/// Reads a column that is in like-core's encoding.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> sqlx::Result<T> {
    like_core::decode(bytes).map_err(|error| sqlx::Error::Decode(error.into()))
}
