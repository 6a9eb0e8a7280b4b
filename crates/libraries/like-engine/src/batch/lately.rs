//! When each user and each item last had an edge written, as far as the reads have followed the
//! outbox. A list then waits for the ledger only if it has a write of its own to wait for.
//!
//! Ids share slots, which can only make a list wait longer.

use std::{
    hash::BuildHasher,
    time::{Duration, Instant},
};

use foldhash::quality::RandomState;
use like_core::Version;
use like_events::Id;
use like_redis::Readings;

/// For all partitions together. One list in twenty waits for another's write when the ledger is
/// 13,000 writes behind.
const SLOTS: usize = 1 << 19;
/// How long after the last list the outbox is followed for the next.
const KEPT_FOR: Duration = Duration::from_secs(60);

/// One end of some edges.
#[derive(Clone, Debug)]
pub enum End {
    User(Id),
    Item(Id),
}

pub struct Lately {
    slots: Vec<Version>,
    /// The slots have every write after the first version and through the second.
    since: Version,
    head: Version,
    hasher: RandomState,
    pub asked: Instant,
}

impl Lately {
    pub fn new(partitions: u16) -> Self {
        Self {
            slots: vec![0; SLOTS.div_ceil(partitions.into())],
            since: 0,
            head: 0,
            hasher: RandomState::default(),
            asked: Instant::now(),
        }
    }

    pub fn is_unused(&self) -> bool {
        self.asked.elapsed() > KEPT_FOR
    }

    /// The head after which it needs the outbox, or 0 at first.
    pub fn head(&self) -> Version {
        self.head
    }

    fn slot(&self, is_user: bool, id: &str) -> usize {
        self.hasher.hash_one((is_user, id)) as usize % self.slots.len()
    }

    pub fn follow(&mut self, found: &Readings<'_>) {
        match found.tail.as_ref().filter(|_| self.head > 0) {
            None => self.since = found.head,
            Some(tail) => {
                for record in tail {
                    let writes = record.entries.iter().map(|entry| &entry.write);
                    for write in writes.filter(|write| write.is_toggle()) {
                        let user = self.slot(true, write.user_text());
                        let item = self.slot(false, write.item.id.as_str());
                        (self.slots[user], self.slots[item]) = (record.last, record.last);
                    }
                }
            }
        }
        self.head = found.head;
    }

    /// No edge at any of these ends has been written after this version.
    pub fn last(&self, ends: &[End]) -> Version {
        let slots = ends.iter().map(|end| match end {
            End::User(id) => self.slot(true, id.as_str()),
            End::Item(id) => self.slot(false, id.as_str()),
        });
        slots.fold(self.since, |last, slot| last.max(self.slots[slot]))
    }
}

#[cfg(test)]
mod tests {
    use like_core::{ActionName, Entry, Item, Write};
    use like_redis::Record;

    use super::*;

    /// Follows a like of post 1 by user 7, or a tail that is gone.
    fn follow(lately: &mut Lately, head: Version, has_tail: bool) {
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
        lately.follow(&Readings {
            head,
            tail,
            ..Default::default()
        });
    }

    #[test]
    fn a_list_waits_for_its_own_writes_and_for_all_that_were_not_followed() {
        let id = |id: i32| id.to_string().parse::<Id>().unwrap();
        let own =
            |lately: &Lately| [End::User(id(7)), End::Item(id(1))].map(|end| lately.last(&[end]));
        // Any one of them might share a slot.
        let others = |lately: &Lately| (10..20).map(|n| lately.last(&[End::User(id(n))])).min();
        let mut lately = Lately::new(1);
        follow(&mut lately, 100, true);
        assert_eq!((own(&lately), others(&lately)), ([100; 2], Some(100)));
        follow(&mut lately, 101, true);
        assert_eq!((own(&lately), others(&lately)), ([101; 2], Some(100)));
        follow(&mut lately, 200, false);
        assert_eq!((own(&lately), others(&lately)), ([200; 2], Some(200)));
    }
}
