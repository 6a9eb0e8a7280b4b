//! Remembers the version of the last write by each user and to each item. A list query then waits
//! for the ledger only if the ledger lacks a write that the list would show.
//!
//! Ids are hashed into a fixed number of slots. A collision can only make a list wait longer.

use std::{
    hash::BuildHasher,
    time::{Duration, Instant},
};

use foldhash::quality::RandomState;
use like_core::{Entry, Version};
use like_events::Id;
use like_redis::Readings;

use crate::outbox;

/// For all partitions together. When the ledger is 13,000 writes behind, one list in twenty waits
/// because of a collision.
const SLOTS: usize = 1 << 19;
/// The index is dropped when no list has used it for this long.
const KEPT_FOR: Duration = Duration::from_secs(60);

/// The edges of one user, or those of one item.
#[derive(Clone, Debug)]
pub enum EdgeEnd {
    User(Id),
    Item(Id),
}

pub struct LastWriteIndex {
    slots: Vec<Version>,
    /// The slots have every write after `since` and through `head`, which is 0 at first.
    since: Version,
    pub head: Version,
    hasher: RandomState,
    pub last_used: Instant,
}

impl LastWriteIndex {
    pub fn new(partitions: u16) -> Self {
        Self {
            slots: vec![0; SLOTS.div_ceil(partitions.into())],
            since: 0,
            head: 0,
            hasher: RandomState::default(),
            last_used: Instant::now(),
        }
    }

    pub fn is_unused(&self) -> bool {
        self.last_used.elapsed() > KEPT_FOR
    }

    fn slot(&self, is_user: bool, id: &str) -> usize {
        self.hasher.hash_one((is_user, id)) as usize % self.slots.len()
    }

    pub fn follow(&mut self, found: &Readings<'_>) {
        match found.tail.as_ref().filter(|_| self.head > 0) {
            None => self.since = found.head,
            Some(tail) => {
                for (version, Entry { write, .. }) in outbox::entries(tail) {
                    if write.is_toggle() {
                        let user = self.slot(true, write.user_text());
                        let item = self.slot(false, write.item.id.as_str());
                        (self.slots[user], self.slots[item]) = (version, version);
                    }
                }
            }
        }
        self.head = found.head;
    }

    /// No edge at any of these ends has been written after this version.
    pub fn last(&self, ends: &[EdgeEnd]) -> Version {
        let slots = ends.iter().map(|end| match end {
            EdgeEnd::User(id) => self.slot(true, id.as_str()),
            EdgeEnd::Item(id) => self.slot(false, id.as_str()),
        });
        slots.fold(self.since, |last, slot| last.max(self.slots[slot]))
    }
}

#[cfg(test)]
mod tests {
    use like_core::{ActionName, Item, Write};
    use like_redis::Record;

    use super::*;

    /// Follows a like of post 1 by user 7, or a tail that is gone.
    fn follow(index: &mut LastWriteIndex, head: Version, has_tail: bool) {
        let item = Item {
            action: ActionName::new("post", "like"),
            id: "1".parse().unwrap(),
        };
        let entries = vec![Entry {
            write: Write::toggle(item, "7".parse().unwrap(), true),
            changed: true,
            count: 1,
            at: 0,
        }];
        let tail = has_tail.then(|| {
            vec![Record {
                last: head,
                entries,
            }]
        });
        index.follow(&Readings {
            head,
            tail,
            ..Default::default()
        });
    }

    #[test]
    fn a_list_waits_for_its_own_writes_and_for_all_that_were_not_followed() {
        let id = |id: i32| id.to_string().parse::<Id>().unwrap();
        let own = |index: &LastWriteIndex| {
            [EdgeEnd::User(id(7)), EdgeEnd::Item(id(1))].map(|end| index.last(&[end]))
        };
        // Any one of them might share a slot.
        let others =
            |index: &LastWriteIndex| (10..20).map(|n| index.last(&[EdgeEnd::User(id(n))])).min();
        let mut index = LastWriteIndex::new(1);
        follow(&mut index, 100, true);
        assert_eq!((own(&index), others(&index)), ([100; 2], Some(100)));
        follow(&mut index, 101, true);
        assert_eq!((own(&index), others(&index)), ([101; 2], Some(100)));
        follow(&mut index, 200, false);
        assert_eq!((own(&index), others(&index)), ([200; 2], Some(200)));
    }
}
