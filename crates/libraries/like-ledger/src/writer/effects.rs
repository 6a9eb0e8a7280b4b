//! Merges a batch of log entries into one change for each edge and each item.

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

/// A change to an item's count, with the time of the edge or the tally addition behind it.
#[derive(Debug)]
pub(crate) struct Delta<'a> {
    pub item: &'a Item,
    /// `None` for a tally.
    pub user: Option<&'a Id>,
    pub at: i64,
    pub by: i64,
}

/// A user or an idempotency key that a tally must not count again until it expires.
#[derive(Debug)]
pub(crate) struct TallyKey<'a> {
    pub item: &'a Item,
    pub key: Cow<'a, str>,
    /// In milliseconds since 1970.
    pub expires: i64,
}

/// Each list is in index order, and has each edge or item at most once.
#[derive(Debug, Default)]
pub(crate) struct Effects<'a> {
    /// Removals are applied first, because an edge that went off and on again is in both lists.
    pub removed: Vec<Edge<'a>>,
    pub added: Vec<Edge<'a>>,
    /// Edges whose last write leaves no time in `edges`, so that its time is kept in `touches`.
    pub touched: Vec<Edge<'a>>,
    /// The last write to each edge that was dated ahead. `at` is that write's signed time.
    pub dated_ahead: Vec<Edge<'a>>,
    /// Edges to keep for a suspended user, and those to keep no longer.
    pub suspended: Vec<Edge<'a>>,
    pub released: Vec<Edge<'a>>,
    /// Tallies that were reset to zero, and users whom tallies must forget. These are applied before
    /// `keys` and `deltas`, which hold only the writes that came after them.
    pub resets: Vec<&'a Item>,
    pub forgotten: Vec<Edge<'a>>,
    pub keys: Vec<TallyKey<'a>>,
    pub counts: Vec<Count<'a>>,
    /// The deltas of removed edges are added later, once their stored times have been read.
    pub deltas: Vec<Delta<'a>>,
}

impl<'a> Edge<'a> {
    fn of(entry: &'a Entry) -> Option<Self> {
        Some(Self {
            item: &entry.write.item,
            user: entry.write.user.as_ref()?,
            at: entry.time(),
        })
    }

    pub fn delta(self, by: i64) -> Delta<'a> {
        Delta {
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

/// A job's removal always counts: the job found the edge in the ledger, even if Redis lacked it.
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
            self.deltas.push(edge.delta(1));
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
                // An API key may remove a suspended user's edge. That changes no set in Redis.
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
            let key = |key, lasts: u64| TallyKey {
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
            self.deltas.push(Delta {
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
                effects.deltas.len()
            ),
            (1, 1, 2)
        );
        assert_eq!(effects.counts[0].version, 4);
    }
}
