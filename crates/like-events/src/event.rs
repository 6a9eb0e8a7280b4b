use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize, Serializer};

use crate::Id;

/// The `schema` of the events that this crate describes.
pub const SCHEMA: u32 = 1;

/// `<kind>.<action>.changed`: writes that changed something.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Changed {
    pub schema: u32,
    pub kind: String,
    pub action: String,
    pub changes: Vec<Change>,
}

impl Changed {
    pub fn routing_key(&self) -> String {
        format!("{}.{}.changed", self.kind, self.action)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    pub item: Id,
    /// `None` for a tally that named no user.
    pub user: Option<Id>,
    pub active: bool,
    /// The item's count just after this change.
    pub count: i64,
    /// Ignore the change if you have seen a higher version for this item and user.
    pub version: i64,
    #[serde(serialize_with = "milliseconds")]
    pub at: DateTime<Utc>,
    pub origin: Origin,
}

/// What caused a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    Unknown,
}

/// `<kind>.<action>.count`: the latest counts of items that changed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    pub schema: u32,
    pub kind: String,
    pub action: String,
    pub counts: Vec<Count>,
}

impl Counts {
    pub fn routing_key(&self) -> String {
        format!("{}.{}.count", self.kind, self.action)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Count {
    pub item: Id,
    pub count: i64,
    /// Ignore the count if you have seen a higher version for this item.
    pub version: i64,
}

fn milliseconds<S: Serializer>(at: &DateTime<Utc>, serializer: S) -> Result<S::Ok, S::Error> {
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
}
