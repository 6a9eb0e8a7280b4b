//! What a run of entries does to the ledger once the writes to each edge and item are merged.

use std::borrow::Cow;

use like_core::{Entry, Item, Op, Origin, Version};
use like_events::Id;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Edge<'a> {
    pub item: &'a Item,
    pub user: &'a Id,
    pub at: i64,
}

#[derive(Debug)]
pub(crate) struct Count<'a> {
    pub item: &'a Item,
    pub count: i64,
    pub version: Version,
}

/// A step of an item's count, at the time of the edge or the addition that it counts.
#[derive(Debug)]
pub(crate) struct Move<'a> {
    pub item: &'a Item,
    /// `None` for a tally.
    pub user: Option<&'a Id>,
    pub at: i64,
    pub by: i64,
}

/// Something that a tally remembers.
#[derive(Debug)]
pub(crate) struct Key<'a> {
    pub item: &'a Item,
    pub key: Cow<'a, str>,
    /// In milliseconds since 1970.
    pub expires: i64,
}

/// Each list of edges or items is in index order and names each at most once.
#[derive(Debug, Default)]
pub(crate) struct Effects<'a> {
    /// These go first: an edge that went off and on again is both removed and added.
    pub removed: Vec<Edge<'a>>,
    pub added: Vec<Edge<'a>>,
    pub touched: Vec<Edge<'a>>,
    /// The last write to each edge that was dated ahead. `at` is that write's signed time.
    pub dated_ahead: Vec<Edge<'a>>,
    /// Edges to keep for a suspended user, and those to keep no longer.
    pub suspended: Vec<Edge<'a>>,
    pub released: Vec<Edge<'a>>,
    /// Tallies that went back to zero, and users whom tallies forgot. These go before the keys and
    /// the moves, which hold only what came after them.
    pub resets: Vec<&'a Item>,
    pub forgotten: Vec<Edge<'a>>,
    pub keys: Vec<Key<'a>>,
    pub counts: Vec<Count<'a>>,
    /// Those of removed edges are added once the ledger has told their times.
    pub moves: Vec<Move<'a>>,
}

impl<'a> Edge<'a> {
    fn of(entry: &'a Entry) -> Option<Self> {
        Some(Self {
            item: &entry.write.item,
            user: entry.write.user.as_ref()?,
            at: entry.time(),
        })
    }

    pub fn moves(self, by: i64) -> Move<'a> {
        Move {
            item: self.item,
            user: Some(self.user),
            at: self.at,
            by,
        }
    }
}

/// Whether the entry changes anything that a load of its item would read.
fn alters_item(entry: &Entry) -> bool {
    let remembers = matches!(
        entry.write.op,
        Op::Add {
            request: Some(_),
            ..
        }
    );
    entry.changed || remembers || matches!(entry.write.op, Op::Forget | Op::Reset)
}

/// A job has read the edge in the ledger, so it goes from there even if a damaged set lacked it.
fn alters_edge(entry: &&Entry) -> bool {
    entry.changed
        || matches!(
            entry.write.origin,
            Origin::Erase | Origin::Suspend | Origin::Cap
        )
}

impl<'a> Effects<'a> {
    pub fn of(mut entries: Vec<(Version, &'a Entry)>) -> Self {
        entries.sort_unstable_by_key(|(version, e)| (&e.write.item, &e.write.user, *version));
        let mut effects = Self::default();
        for of_item in entries.chunk_by(|a, b| a.1.write.item == b.1.write.item) {
            let reset = last(of_item, |entry| entry.write.op == Op::Reset);
            effects.resets.extend(reset.map(|(_, e)| &e.write.item));
            for of_user in of_item.chunk_by(|a, b| a.1.write.user == b.1.write.user) {
                match of_user[0].1.write.is_toggle() {
                    true => effects.merge_edge(of_user.iter().map(|(_, entry)| *entry)),
                    false => effects.merge_tally(of_user, reset.map_or(-1, |(version, _)| version)),
                }
            }
            if let Some((version, entry)) = last(of_item, alters_item) {
                effects.counts.push(Count {
                    item: &entry.write.item,
                    count: entry.count,
                    version,
                });
            }
        }
        effects
    }

    fn merge_edge(&mut self, writes: impl DoubleEndedIterator<Item = &'a Entry> + Clone) {
        let is = |op| move |entry: &&Entry| entry.write.op == op;
        let mut changes = writes.clone().filter(alters_edge);
        let first = changes.clone().next().filter(is(Op::Off));
        self.removed.extend(first.and_then(Edge::of));
        if let Some(edge) = changes.next_back().filter(is(Op::On)).and_then(Edge::of) {
            self.added.push(edge);
            self.moves.push(edge.moves(1));
        }

        // An edge that goes on has its time in its own row.
        let timed = writes.clone().rfind(|e| e.write.origin.outranks_earlier());
        let touch = timed.filter(|e| !(e.changed && is(Op::On)(e)));
        self.touched.extend(touch.and_then(Edge::of));

        let ahead = writes.clone().rfind(|e| e.write.is_dated_ahead(e.at));
        self.dated_ahead.extend(ahead.and_then(|entry| {
            let at = entry.write.signed_time()?;
            Some(Edge {
                at,
                ..Edge::of(entry)?
            })
        }));

        for entry in writes.rev() {
            match entry.write.origin {
                Origin::Suspend => self.suspended.extend(Edge::of(entry)),
                Origin::Restore | Origin::Erase => self.released.extend(Edge::of(entry)),
                // A key may remove a suspended user's edge, which is in no set.
                Origin::User if is(Op::Off)(&entry) && !entry.changed => {
                    self.released.extend(Edge::of(entry))
                }
                _ => continue,
            }
            break;
        }
    }

    /// Takes one user's writes to a tally, or those of no user.
    fn merge_tally(&mut self, writes: &[(Version, &'a Entry)], reset: Version) {
        let mut forgets = writes.iter().filter(|(_, e)| e.write.op == Op::Forget);
        (self.forgotten).extend(forgets.clone().filter_map(|(_, e)| Edge::of(e)));
        let forget = forgets.next_back();
        for &(version, entry) in writes.iter().filter(|(version, _)| *version > reset) {
            let Op::Add { once_per, request } = entry.write.op else {
                continue;
            };
            let item = &entry.write.item;
            let key = |key, lasts: u64| Key {
                item,
                key,
                expires: entry.at / 1000 + lasts as i64,
            };
            self.keys
                .extend(request.map(|r| key(r.key().into(), r.lasts)));
            if !entry.changed {
                continue;
            }
            if once_per > 0 && forget.is_none_or(|(forgot, _)| version > *forgot) {
                self.keys
                    .push(key(entry.write.user_text().into(), once_per));
            }
            self.moves.push(Move {
                item,
                user: None,
                at: entry.at,
                by: 1,
            });
        }
    }
}

fn last<'a>(
    entries: &[(Version, &'a Entry)],
    is_wanted: impl Fn(&Entry) -> bool,
) -> Option<(Version, &'a Entry)> {
    let wanted = entries.iter().filter(|(_, entry)| is_wanted(entry));
    wanted.max_by_key(|(version, _)| version).copied()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use like_core::{ActionName, Write};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn merged_batches_leave_what_the_writes_one_by_one_leave(
            writes in prop::collection::vec((0..3u8, 0..3u8, any::<bool>()), 0..60),
            batch in 1..30usize,
        ) {
            let mut edges = BTreeMap::new();
            let mut counts = BTreeMap::new();
            let mut last_times = BTreeMap::new();
            let mut entries = Vec::new();
            for (at, (item, user, on)) in (0..).zip(writes) {
                let item = Item { action: ActionName::new("post", "like"), id: item.to_string().parse()? };
                let user: Id = user.to_string().parse()?;
                let key = (item.clone(), user.clone());
                let changed = on != edges.contains_key(&key);
                if on { edges.entry(key.clone()).or_insert(at); } else { edges.remove(&key); }
                last_times.insert(key, at);
                let count = edges.keys().filter(|(of, _)| *of == item).count() as i64;
                if changed { counts.insert(item.clone(), (count, at)); }
                entries.push((at, Entry { write: Write::toggle(item, user, on), changed, count, at }));
            }

            let mut ledger = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
            for batch in entries.chunks(batch) {
                let effects = Effects::of(batch.iter().map(|(version, e)| (*version, e)).collect());
                let key = |edge: &Edge| (edge.item.clone(), edge.user.clone());
                for edge in &effects.removed { prop_assert!(ledger.0.remove(&key(edge)).is_some()); }
                for edge in &effects.added { prop_assert!(ledger.0.insert(key(edge), edge.at).is_none()); }
                ledger.1.extend(effects.counts.iter().map(|c| (c.item.clone(), (c.count, c.version))));
                ledger.2.extend(effects.added.iter().chain(&effects.touched).map(|e| (key(e), e.at)));
            }
            prop_assert_eq!(ledger, (edges, counts, last_times));
        }
    }

    #[test]
    fn a_tally_keeps_only_the_keys_that_follow_a_reset_or_a_forget() {
        let item = Item {
            action: ActionName::new("post", "view"),
            id: "1".parse().unwrap(),
        };
        let add = Op::Add {
            once_per: 1000,
            request: None,
        };
        let entry = |(user, op): (&str, Op)| Entry {
            write: Write::new(item.clone(), user.parse().ok(), op),
            changed: op != Op::Forget,
            count: 0,
            at: 5_000_000,
        };
        let writes = [
            ("1", add),
            ("", Op::Reset),
            ("2", add),
            ("3", add),
            ("2", Op::Forget),
        ];
        let entries = writes.map(entry);
        let effects = Effects::of((0..).zip(&entries).collect());
        let keys: Vec<_> = effects.keys.iter().map(|k| (&*k.key, k.expires)).collect();
        assert_eq!(keys, [("3", 6000)]);
        assert_eq!(
            (
                effects.resets.len(),
                effects.forgotten.len(),
                effects.moves.len()
            ),
            (1, 1, 2)
        );
        assert_eq!(effects.counts[0].version, 4);
    }
}
