use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize, Serializer};

use crate::Id;

/// The `schema` of the events that this crate describes. New fields and origins do not raise it.
pub const SCHEMA: u32 = 1;

/// `<kind>.<action>.changed`: writes that changed something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Changed {
    /// The version of this format. New fields and origins do not raise it.
    #[cfg_attr(feature = "schema", schemars(extend("const" = SCHEMA)))]
    pub schema: u32,
    /// The kind of the items, such as `post`.
    pub kind: String,
    /// What was done to them, such as `like`.
    pub action: String,
    /// One or more. An item may appear several times.
    pub changes: Vec<Change>,
}

impl Changed {
    /// The key that the event is published with.
    pub fn routing_key(&self) -> String {
        format!("{}.{}.changed", self.kind, self.action)
    }
}

/// A toggle that went on or off, or an addition to a tally.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Change {
    /// The item that changed.
    pub item: Id,
    /// Whose action it is. Null for a tally that named no user.
    pub user: Option<Id>,
    /// Whether the toggle is now on. An addition to a tally has `true`.
    pub active: bool,
    /// The item's count just after this change.
    pub count: i64,
    /// Ignore the change if you have seen a higher version for this item and user.
    pub version: i64,
    /// When the change was made, to the millisecond. Order changes by `version`, not by this.
    #[serde(serialize_with = "milliseconds")]
    pub at: DateTime<Utc>,
    /// What caused it.
    pub origin: Origin,
}

/// What caused a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Origin {
    /// A caller asked for it.
    User,
    /// The user turned on another action of the same group.
    Group,
    /// The user went past `max_per_user`, and this was their oldest.
    Cap,
    /// The user or the item was erased.
    Erase,
    /// The user was suspended.
    Suspend,
    /// The user's suspension ended.
    Restore,
    /// An origin that is newer than this crate. The service never sends this name.
    #[serde(other)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    Unknown,
}

impl Origin {
    /// Its spelling in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Group => "group",
            Self::Cap => "cap",
            Self::Erase => "erase",
            Self::Suspend => "suspend",
            Self::Restore => "restore",
            Self::Unknown => "unknown",
        }
    }
}

/// `<kind>.<action>.count`: the latest counts of items that changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Counts {
    /// The version of this format. New fields and origins do not raise it.
    #[cfg_attr(feature = "schema", schemars(extend("const" = SCHEMA)))]
    pub schema: u32,
    /// The kind of the items, such as `post`.
    pub kind: String,
    /// What is counted, such as `like`.
    pub action: String,
    /// One or more, each for another item.
    pub counts: Vec<Count>,
}

impl Counts {
    /// The key that the event is published with.
    pub fn routing_key(&self) -> String {
        format!("{}.{}.count", self.kind, self.action)
    }
}

/// An item's count in the service's ledger.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Count {
    /// The item that is counted.
    pub item: Id,
    /// The whole count, never a difference.
    pub count: i64,
    /// Ignore the count if you have seen a higher version for this item. Take an equal one: a
    /// repair may correct a count without a new write.
    pub version: i64,
}

/// Writes a time as the service does everywhere: RFC 3339 in UTC, to the millisecond.
pub fn milliseconds<S: Serializer>(at: &DateTime<Utc>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&at.to_rfc3339_opts(SecondsFormat::Millis, true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_event_keeps_its_published_shape() {
        let json = r#"{"schema":1,"kind":"post","action":"like","changes":[{"item":"9007199254740993","user":"7","active":true,"count":128,"version":90211,"at":"2027-01-02T03:04:05.000Z","origin":"user"}]}"#;
        let event: Changed = serde_json::from_str(json).unwrap();
        assert_eq!(event.routing_key(), "post.like.changed");
        assert_eq!(serde_json::to_string(&event).unwrap(), json);
    }

    #[test]
    fn a_tally_without_a_user_has_null() {
        let json = r#"{"item":"1","user":null,"active":true,"count":9,"version":5,"at":"2027-01-02T03:04:05.000Z","origin":"user"}"#;
        let change: Change = serde_json::from_str(json).unwrap();
        assert_eq!(change.user, None);
        assert_eq!(serde_json::to_string(&change).unwrap(), json);
    }

    #[test]
    fn every_origin_keeps_its_published_name() {
        for name in ["user", "group", "cap", "erase", "suspend", "restore"] {
            let origin: Origin = serde_json::from_value(name.into()).unwrap();
            assert_eq!(origin.name(), name);
            assert_eq!(serde_json::to_value(origin).unwrap(), name);
        }
    }

    #[test]
    fn new_fields_and_origins_do_not_break_a_subscriber() {
        let json = r#"{"schema":1,"kind":"post","action":"like","region":"eu",
            "changes":[{"item":"1","user":"7","active":true,"count":1,"version":5,
                        "at":"2027-01-02T03:04:05.000Z","origin":"merge","by":{"key":"a"}}],
            "counts":[{"item":"1","count":2,"version":6,"rank":[3]}]}"#;
        let changed: Changed = serde_json::from_str(json).unwrap();
        assert_eq!(changed.changes[0].origin, Origin::Unknown);
        let counts: Counts = serde_json::from_str(json).unwrap();
        assert_eq!(counts.counts[0].count, 2);
    }
}
