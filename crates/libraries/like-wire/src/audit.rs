use like_events::Id;
use serde::{Deserialize, Serialize};

/// The body of `POST /v1/verify`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields, expecting = "an object")]
pub struct Verify {
    /// `<kind>.<action>`. Without it, every action that the key reaches.
    pub action: Option<String>,
    /// Compares only the action's column, whoever's it is, to show what a take-over would change.
    pub take_over: bool,
    /// The `next` of the page before. The other fields must stay the same.
    pub cursor: Option<String>,
}

/// The body of `POST /v1/repair`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields, expecting = "an object")]
pub struct Repair {
    /// `<kind>.<action>`. Without it, every action that the key reaches.
    pub action: Option<String>,
    /// Makes the action's column the service's.
    pub take_over: bool,
    /// Lets the take-over go on even if most non-zero rows would fall to zero.
    pub allow_zeroing: bool,
    /// Gives up the writes that lost partitions lack, and then repairs every action.
    pub accept_loss: bool,
    /// The `next` of the page before. The other fields must stay the same.
    pub cursor: Option<String>,
}

/// One page of a verification or a repair. Sending the same request again is safe.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct AuditPage {
    /// What this page worked on, for people.
    pub step: String,
    /// Counts, resident sets or rows that were compared.
    pub compared: u64,
    /// Those that could not be compared in full, because a change to them was under way.
    pub changing: u64,
    pub differences: Vec<Difference>,
    /// What could not be done, each with what to do about it.
    pub problems: Vec<String>,
    /// What was done or left out, and is no fault.
    pub notes: Vec<String>,
    /// The cursor of the next page, unless this is the last.
    #[cfg_attr(feature = "schema", schema(required))]
    pub next: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Difference {
    /// `<kind>.<action>`.
    pub action: String,
    #[cfg_attr(feature = "schema", schema(value_type = String))]
    pub item: Id,
    pub place: Place,
    /// The count in that place. A set with the wrong members can have the right one.
    pub found: i64,
    /// The count that the ledger gives.
    pub expected: i64,
    pub detail: String,
    /// A repair has corrected it or, for a column, queued it to be written.
    pub mended: bool,
}

/// - `ledger`: The ledger's count, against its edges.
/// - `redis`: A resident set, against the ledger's edges.
/// - `column`: A business row, against the ledger's count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Ledger,
    Redis,
    Column,
}
