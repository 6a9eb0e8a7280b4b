use serde::{Deserialize, Serialize};

use crate::Problem;

/// The reply to a `PUT` or `DELETE` of a toggle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Written {
    pub active: bool,
    pub changed: bool,
    pub count: i64,
}

/// The reply to a `POST` to a tally.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tallied {
    pub changed: bool,
    pub count: i64,
}

/// The reply to a `GET` of a toggle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToggleState {
    pub active: bool,
    pub count: i64,
}

/// The reply to `POST /v1/batch`: one result for each write, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchReply {
    pub results: Vec<BatchResult>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum BatchResult {
    Written(Written),
    Tallied(Tallied),
    Failed { error: Problem },
}
