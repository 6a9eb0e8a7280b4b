use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use like_events::{Id, milliseconds};
use serde::{Deserialize, Serialize};

/// A page of a list.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(rename = "{T}Page"))]
pub struct ListPage<T> {
    pub entries: Vec<T>,
    /// The cursor of the next page. Only null ends a list: a page may be short, or empty.
    pub next: Option<String>,
}

/// An entry in the list of an item's users.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct UserEntry {
    pub user: Id,
    #[serde(serialize_with = "milliseconds")]
    pub at: DateTime<Utc>,
}

/// An entry in the list of a user's items.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct ItemEntry {
    pub item: Id,
    #[serde(serialize_with = "milliseconds")]
    pub at: DateTime<Utc>,
}

/// The reply to `GET /v1/users/{user}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Totals {
    /// By kind, and then by action.
    pub counts: BTreeMap<String, BTreeMap<String, i64>>,
}

/// The reply to `GET /v1/rankings/{kind}/{action}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Ranking {
    pub entries: Vec<Ranked>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Ranked {
    pub item: Id,
    pub count: i64,
}
