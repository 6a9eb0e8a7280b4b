//! Decides which sets are worth loading, from the requests that have found them cold or partial.
//!
//! With room in Redis, a set that is written is always worth it. Otherwise a set is loaded once its
//! lookups have cost as much as the load would, so loads that turn out to be unnecessary at most
//! double the work.

use std::hash::BuildHasher;

use foldhash::HashMap;
use like_core::Item;

use super::{Purpose, SMALL_SET};

/// A lookup costs about as much as loading this many members.
const MEMBERS_PER_MISS: i64 = 16;
const ITEMS_REMEMBERED: usize = 28_000;

#[derive(Clone, Copy, Default)]
pub struct Circumstances {
    /// The items in use do not fit in Redis.
    pub is_crowded: bool,
    /// Many lookups are waiting.
    pub is_busy: bool,
}

/// How often some items have been looked up recently, by their hashes.
#[derive(Default)]
pub struct Misses(HashMap<u64, u32>);

impl Misses {
    /// Notes a lookup, and returns the size up to which the item's set is now worth loading. `None`
    /// leaves it cold: most of a crawl, or of an old feed, is never read again.
    pub fn note(&mut self, item: &Item, purpose: Purpose, now: Circumstances) -> Option<i64> {
        if purpose == Purpose::Write && !now.is_crowded {
            return Some(i64::MAX);
        }
        if self.0.len() == ITEMS_REMEMBERED {
            self.0.clear();
        }
        let hash = self.0.hasher().hash_one(item);
        let misses = self.0.entry(hash).or_default();
        *misses = misses.saturating_add(1);
        let paid = i64::from(*misses) * MEMBERS_PER_MISS;
        match purpose {
            Purpose::Read if now.is_busy && *misses == 1 => None,
            Purpose::Read if !now.is_crowded => Some(paid.max(SMALL_SET)),
            _ => Some(paid),
        }
    }

    /// Forgets the lookups of an item whose set is being loaded.
    pub fn reset(&mut self, item: &Item) {
        let hash = self.0.hasher().hash_one(item);
        self.0.remove(&hash);
    }
}

#[cfg(test)]
mod tests {
    use like_core::ActionName;

    use super::*;

    #[test]
    fn a_set_is_loaded_at_once_only_for_live_writes_with_room_and_for_small_reads() {
        let item = Item {
            action: ActionName::new("post", "like"),
            id: "1".parse().unwrap(),
        };
        for (purpose, is_crowded, is_busy, expected) in [
            (Purpose::Write, false, true, [Some(i64::MAX); 2]),
            (Purpose::Write, true, true, [Some(16), Some(32)]),
            (Purpose::Job, false, false, [Some(16), Some(32)]),
            (Purpose::Read, false, false, [Some(SMALL_SET); 2]),
            (Purpose::Read, false, true, [None, Some(SMALL_SET)]),
            (Purpose::Read, true, false, [Some(16), Some(32)]),
        ] {
            let (mut misses, now) = (
                Misses::default(),
                Circumstances {
                    is_crowded,
                    is_busy,
                },
            );
            assert_eq!([(); 2].map(|()| misses.note(&item, purpose, now)), expected);
            misses.reset(&item);
            assert_eq!(misses.note(&item, purpose, now), expected[0]);
        }
    }
}
