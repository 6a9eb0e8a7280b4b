//! Decides guarded writes, which must not undo a write that the ledger did not have when it was read.
//!
//! The outbox has every write after the ledger's position, so it is followed here, but only while
//! guarded writes come: plain ones pay nothing. Each batch is decided on the outbox up to a version,
//! and the script refuses a write whose edge another instance has written after that.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::RandomState};
use like_core::{ActionName, Entry, Origin, Version, Write};
use like_redis::{Mode, Record};
use like_runtime::Config;

use super::{Guard, Order};

/// Guards arrive out of order, so this many writes before the oldest of a batch are kept too.
const SLACK: Version = 50_000;

#[derive(Clone, Copy, Default)]
struct Touch {
    version: Version,
    /// The latest time that outranks earlier ones.
    at: Option<i64>,
    /// The fingerprint of the last write that was dated ahead.
    dated_ahead: Option<u64>,
}

#[derive(Default)]
pub struct Recent {
    /// The edges written after `from` and through `through`, by a hash that differs in each process.
    edges: HashMap<u64, Touch>,
    from: Version,
    through: Version,
    hasher: RandomState,
}

impl Recent {
    /// The version after which the outbox is to be read next.
    pub fn through(&self) -> Version {
        self.through
    }

    /// Prepares for guards of which the oldest is `since`.
    pub fn cover(&mut self, since: Version) {
        if !(self.from..=self.through).contains(&since) {
            self.start_at(since);
        } else if since - self.from > SLACK + (self.through - since).max(SLACK) {
            self.from = since - SLACK;
            self.edges.retain(|_, touch| touch.version > self.from);
        }
    }

    fn start_at(&mut self, version: Version) {
        self.edges.clear();
        (self.from, self.through) = (version, version);
    }

    pub fn follow(&mut self, records: &[Record], config: &Config) {
        for record in records {
            if record.first() > self.through + 1 {
                self.start_at(record.first() - 1);
            }
            for (version, entry) in (record.first()..).zip(&record.entries) {
                if entry.write.is_toggle() {
                    self.note(version, entry, config);
                }
            }
            self.through = record.last;
        }
    }

    fn note(&mut self, version: Version, entry: &Entry, config: &Config) {
        let group = config.with_rivals(&entry.write.item.action);
        let edge = self.edge(&group[0], &entry.write);
        let before = self.edges.get(&edge).copied();
        let touch = self.after(before, &entry.write, version, entry.at);
        self.edges.insert(edge, touch);
    }

    /// What is known of an edge once this write to it has been accepted at the time `now`.
    fn after(&self, before: Option<Touch>, write: &Write, version: Version, now: i64) -> Touch {
        let before = before.unwrap_or_default();
        let dated_ahead = write.is_dated_ahead(now).then(|| self.fingerprint(write));
        Touch {
            version,
            at: time_after(before.at, write.origin, write.at.unwrap_or(now)),
            dated_ahead: dated_ahead.or(before.dated_ahead),
        }
    }

    /// Tells a repeat of a write from the other writes to its edge.
    fn fingerprint(&self, write: &Write) -> u64 {
        (self.hasher).hash_one((&write.item.action, write.signed_time()))
    }

    /// The actions of a group share an edge.
    fn edge(&self, first_action: &ActionName, write: &Write) -> u64 {
        (self.hasher).hash_one((first_action, &write.item.id, &write.user))
    }

    /// How to send each write of a batch that is accepted `now`. `None` if its guard is too old.
    pub fn decide<'a>(
        &self,
        orders: impl Iterator<Item = &'a Order>,
        now: i64,
    ) -> Vec<Option<Mode>> {
        let mut in_batch: HashMap<u64, Touch> = HashMap::default();
        let decide = |order: &Order| {
            let write = &order.write;
            let edge = self.edge(&order.actions()[0], write);
            let touch = in_batch.get(&edge).or(self.edges.get(&edge)).copied();
            let mode = match order.guard {
                None => Mode::Plain,
                Some(guard) if guard.since() < self.from => return None,
                Some(guard) if self.stands(write, guard, touch) => Mode::Guarded,
                Some(_) => return Some(Mode::Look),
            };
            in_batch.insert(edge, self.after(touch, write, Version::MAX, now));
            Some(mode)
        };
        orders.map(decide).collect()
    }

    fn stands(&self, write: &Write, guard: Guard, touch: Option<Touch>) -> bool {
        let touch = touch.filter(|touch| touch.version > guard.since());
        let Guard::Timed {
            last, is_repeat, ..
        } = guard
        else {
            return touch.is_none();
        };
        let Touch {
            at, dated_ahead, ..
        } = touch.unwrap_or_default();
        let is_repeat = dated_ahead.map_or(is_repeat, |known| known == self.fingerprint(write));
        !is_repeat && write.outranks(last.max(at))
    }
}

fn time_after(before: Option<i64>, origin: Origin, at: i64) -> Option<i64> {
    match origin {
        Origin::Erase => None,
        _ if origin.outranks_earlier() => before.max(Some(at)),
        _ => before,
    }
}

#[cfg(test)]
mod tests {
    use like_core::Item;
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    /// After every write's own time.
    const NOW: i64 = 1_000_000;
    const VOTES: &str = "[kinds.post.actions.up]\ngroup = 'vote'\n[kinds.post.actions.down]\n\
                         group = 'vote'\n[kinds.post.actions.save]";

    #[test]
    fn a_write_stands_exactly_if_none_of_its_group_is_later_whatever_the_ledger_had() {
        let config = Config::parse(VOTES, Default::default()).unwrap();
        let mut random = StdRng::seed_from_u64(5);
        let (mut recent, mut outbox) = (Recent::default(), Vec::<Entry>::new());
        let mut stood = [0, 0];
        for round in 0..1500 {
            let last_time = |entries: &[Entry], write: &Write| {
                let saves = |write: &Write| write.item.action.action() == "save";
                let same =
                    |e: &&Entry| e.write.user == write.user && saves(&e.write) == saves(write);
                entries.iter().filter(same).map(Entry::time).max()
            };
            let mut order = |_| {
                let action = ["up", "down", "save"][random.random_range(0..3)];
                let item = Item {
                    action: ActionName::new("post", action),
                    id: "1".parse().unwrap(),
                };
                let user = random.random_range(0..3).to_string().parse().unwrap();
                let at = Some(round + random.random_range(0..8));
                let write = Write {
                    at,
                    ..Write::toggle(item, user, random.random())
                };
                let since = outbox.len().saturating_sub(random.random_range(0..20));
                let last = last_time(&outbox[..since], &write);
                let mut order = Order::new(write, &config);
                order.guard = Some(Guard::Timed {
                    since: since as i64,
                    last,
                    is_repeat: false,
                });
                order
            };
            let orders: Vec<Order> = (0..3).map(&mut order).collect();
            recent.cover(
                orders
                    .iter()
                    .map(|o| o.guard.unwrap().since())
                    .min()
                    .unwrap(),
            );
            let entries = outbox[recent.through() as usize..].to_vec();
            recent.follow(
                &[Record {
                    last: outbox.len() as i64,
                    entries,
                }],
                &config,
            );
            for (order, mode) in orders.iter().zip(recent.decide(orders.iter(), NOW)) {
                let stands = order.write.at >= last_time(&outbox, &order.write);
                assert_eq!(mode, Some(if stands { Mode::Guarded } else { Mode::Look }));
                stood[usize::from(stands)] += 1;
                if stands {
                    outbox.push(Entry {
                        write: order.write.clone(),
                        changed: true,
                        count: 0,
                        at: NOW,
                    });
                }
            }
        }
        assert!(stood[0] > 500 && stood[1] > 500, "{stood:?}");
    }
}
