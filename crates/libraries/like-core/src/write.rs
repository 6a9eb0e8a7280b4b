use like_events::Id;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_128;

use crate::Item;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Op {
    Off,
    On,
    /// Adds one to a tally, unless it remembers the user or the request.
    Add {
        /// For how many milliseconds a user who is counted is remembered, or 0.
        once_per: u64,
        request: Option<Request>,
    },
    /// Raises a tally to at least this total.
    Raise(i64),
    /// Makes a tally forget the user. The write's time is when the ledger's row for that user expires.
    Forget,
    /// Sets a tally to zero, and makes it forget every user and request.
    Reset,
}

/// An `Idempotency-Key`, which a tally remembers for a while after each time that it is sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    hash: [u8; 16],
    /// For how many milliseconds it is remembered.
    pub lasts: u64,
}

impl Request {
    /// The user is part of the hash, so two users may send the same key.
    pub fn new(key: &[u8], user: Option<&Id>, lasts: u64) -> Self {
        let user = user.map_or("", Id::as_str).as_bytes();
        Self {
            hash: xxh3_128(&[user, b"\n", key].concat()).to_be_bytes(),
            lasts,
        }
    }

    /// Its key in a tally's set, beside the ids of users. It starts with a tab, which no id does.
    pub fn key(&self) -> String {
        format!("\t{:032x}", u128::from_be_bytes(self.hash))
    }
}

/// What caused a write.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Origin {
    User,
    /// Another action of the group went on.
    Group,
    Cap,
    Erase,
    Suspend,
    Restore,
    Import,
}

impl Origin {
    /// Whether the write says what the user wants, and so is refused while they are blocked.
    pub fn is_the_users(self) -> bool {
        matches!(self, Self::User | Self::Import)
    }

    /// Whether a write with an earlier time must give way to this one.
    pub fn outranks_earlier(self) -> bool {
        matches!(self, Self::User | Self::Import | Self::Cap | Self::Restore)
    }
}

/// What a caller or a job asked for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Write {
    pub item: Item,
    /// Only a write to a tally may have none.
    pub user: Option<Id>,
    pub op: Op,
    pub origin: Origin,
    /// The time that its caller gave it, in microseconds since 1970. The default is when it is accepted.
    pub at: Option<i64>,
    /// It is accepted even while its user is suspended. This is not stored.
    #[serde(skip)]
    pub despite_suspension: bool,
}

impl Write {
    pub fn new(item: Item, user: Option<Id>, op: Op) -> Self {
        Self {
            item,
            user,
            op,
            origin: Origin::User,
            at: None,
            despite_suspension: false,
        }
    }

    pub fn toggle(item: Item, user: Id, active: bool) -> Self {
        Self::new(item, Some(user), if active { Op::On } else { Op::Off })
    }

    pub fn is_toggle(&self) -> bool {
        matches!(self.op, Op::On | Op::Off)
    }

    /// Whether it turns a toggle on or adds to a tally.
    pub fn is_active(&self) -> bool {
        matches!(self.op, Op::On | Op::Add { .. } | Op::Raise(_))
    }

    /// Whether it may replace a write with the time `last`. On a tie the later arrival wins, unless it
    /// is an import, whose source may be out of date.
    pub fn outranks(&self, last: Option<i64>) -> bool {
        self.at > last || (self.at == last && self.origin != Origin::Import)
    }

    /// Whether its caller gave it a time that is still in the future. A retry of such a write could
    /// undo later plain writes, so it is remembered and its retries are not applied.
    pub fn is_dated_ahead(&self, now: i64) -> bool {
        self.at >= Some(now) && (self.origin.is_the_users() || self.origin == Origin::Group)
    }

    /// Its own time, negated if it turns a toggle off. A retry of the write has the same value.
    pub fn signed_time(&self) -> Option<i64> {
        self.at.map(|at| if self.is_active() { at } else { -at })
    }

    /// The user's id, or the empty string.
    pub fn user_text(&self) -> &str {
        self.user.as_ref().map_or("", Id::as_str)
    }

    /// Bytes that are in the encoding of every write by this user to this item, under any action.
    pub fn search_key(&self) -> Vec<u8> {
        crate::encode(&(&self.item.id, &self.user)).split_off(1)
    }
}

/// An accepted write with its outcome.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub write: Write,
    pub changed: bool,
    /// The size of the item's set, or a tally's total, just after the write.
    pub count: i64,
    /// When it was accepted, in microseconds since 1970.
    pub at: i64,
}

impl Entry {
    /// The time of the edge: the caller's, or else the time of acceptance.
    pub fn time(&self) -> i64 {
        self.write.at.unwrap_or(self.at)
    }

    /// Whether the ledger can store its numbers.
    pub(crate) fn is_in_range(&self) -> bool {
        let lasts = match self.write.op {
            Op::Add { once_per, request } => once_per.max(request.map_or(0, |r| r.lasts)),
            _ => 0,
        };
        // An earlier version let a tally pass the largest total by one, and such writes may be queued.
        let count = self.count - i64::from(self.count == crate::NUMBERS.end);
        [count, self.at, self.time(), lasts as i64]
            .iter()
            .all(|number| crate::NUMBERS.contains(number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ActionName;

    #[test]
    fn a_search_key_is_in_every_write_of_its_edge_and_no_other() {
        let write = |action, item: &str, user: &str| {
            let item = Item {
                action: ActionName::new("post", action),
                id: item.parse().unwrap(),
            };
            Write::toggle(item, user.parse().unwrap(), true)
        };
        let key = write("like", "12", "7").search_key();
        let holds = |write| (crate::encode(&write).windows(key.len())).any(|part| part == key);
        assert!(holds(write("dislike", "12", "7")));
        assert!(!holds(write("like", "12", "70")));
        assert!(!holds(write("like", "112", "7")));
    }
}
