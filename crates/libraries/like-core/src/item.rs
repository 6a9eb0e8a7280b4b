use std::fmt;

use compact_str::{CompactString, format_compact};
use like_events::Id;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// An action of a kind, such as `post.like`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ActionName(CompactString);

impl ActionName {
    pub fn new(kind: &str, action: &str) -> Self {
        Self(format_compact!("{kind}.{action}"))
    }

    /// Reads `<kind>.<action>`.
    pub fn parse(name: &str) -> Option<Self> {
        name.contains('.').then(|| Self(name.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn kind(&self) -> &str {
        self.parts().0
    }

    pub fn action(&self) -> &str {
        self.parts().1
    }

    /// The action's number in the ledger. It is a hash, so that it means the same in every process
    /// and after any restore; a collision is refused when the action is registered.
    pub fn number(&self) -> i32 {
        (xxh3_64(self.0.as_bytes()) >> 33) as i32
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once('.').unwrap_or((&self.0, ""))
    }
}

impl fmt::Display for ActionName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// One action on one item, such as the likes of post 1. It has a set and a count.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Item {
    pub action: ActionName,
    pub id: Id,
}

impl Item {
    pub fn partition(&self, partitions: u16) -> u16 {
        partition_of(&self.action, self.id.as_str(), partitions)
    }
}

/// All actions of one item share a partition.
pub fn partition_of(action: &ActionName, id: &str, partitions: u16) -> u16 {
    if partitions == 1 {
        return 0;
    }
    let kind = xxh3_64(action.kind().as_bytes());
    (xxh3_64_with_seed(id.as_bytes(), kind) % u64::from(partitions)) as u16
}
