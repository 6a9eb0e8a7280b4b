use serde::{Deserialize, Serialize};

use crate::Problem;

/// The reply to a `PUT` or `DELETE` of a toggle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Written {
    /// Whether the toggle is on now. A write with an older `at` leaves it as it was.
    pub active: bool,
    /// Whether this write changed it.
    pub changed: bool,
    /// The item's count just after this write.
    pub count: i64,
}

/// The reply to a `POST` to a tally.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Tallied {
    /// False if the same key, or the same user within `once_per`, has counted already.
    pub changed: bool,
    pub count: i64,
}

/// The reply to a `GET` of a toggle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct ToggleState {
    pub active: bool,
    pub count: i64,
}

/// The reply to `POST /v1/batch`: one result for each write, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct BatchReply {
    pub results: Vec<BatchResult>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(untagged)]
pub enum BatchResult {
    Written(Written),
    Tallied(Tallied),
    #[cfg_attr(feature = "schema", schema(title = "Failed"))]
    Failed {
        error: Problem,
    },
}
