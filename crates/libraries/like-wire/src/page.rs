use std::collections::BTreeMap;

use like_events::Id;
use serde::{Deserialize, Serialize};

/// The reply to `GET /v1/items/{kind}` and `POST /v1/lookup`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Page {
    /// In the order asked.
    pub items: Vec<ItemState>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct ItemState {
    /// Only in a lookup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// In its canonical spelling.
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    pub id: Id,
    /// By action.
    pub counts: BTreeMap<String, i64>,
    /// Whether the user has each toggle on. Only if a user was named.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub active: BTreeMap<String, bool>,
}
