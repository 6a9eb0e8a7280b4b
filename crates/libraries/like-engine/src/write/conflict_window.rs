//! Decides conditional writes. Each has been compared with the ledger at some position, and must
//! also be compared with the writes after that position, which are in the outbox.
//!
//! The window follows the outbox only while conditional writes arrive, so plain writes cost nothing.
//! A batch is decided on the outbox up to some version. The write script rejects a write whose edge
//! another instance has written after that version, and the write is then decided again.

use std::hash::BuildHasher;

use foldhash::{HashMap, quality::RandomState};
use like_core::{ActionName, Entry, Origin, Version, Write};
use like_redis::{Mode, Record};
use like_runtime::Config;

use super::pending::{Condition, PendingWrite, Rule};
use crate::outbox;

/// Conditions do not arrive oldest first, so the window starts this many writes before the oldest.
const SLACK: Version = 50_000;

#[derive(Clone, Copy, Default)]
struct EdgeHistory {
    version: Version,
    /// The latest time that outranks earlier ones.
    at: Option<i64>,
    /// The fingerprint of the last write that was dated ahead.
    dated_ahead: Option<u64>,
}

#[derive(Default)]
pub struct ConflictWindow {
    /// The edges written after `from` and through `through`, by a hash that differs in each process.
    edges: HashMap<u64, EdgeHistory>,
    from: Version,
    pub through: Version,
    hasher: RandomState,
}

impl ConflictWindow {
    /// Moves the start of the window for a batch whose oldest condition is at `since`.
    pub fn cover(&mut self, since: Version) {
        if !(self.from..=self.through).contains(&since) {
            self.start_at(since);
        } else if since - self.from > SLACK + (self.through - since).max(SLACK) {
            self.from = since - SLACK;
            self.edges.retain(|_, history| history.version > self.from);
        }
    }

    fn start_at(&mut self, version: Version) {
        self.edges.clear();
        (self.from, self.through) = (version, version);
    }

    pub fn follow(&mut self, records: &[Record], config: &Config) {
        for (version, entry) in outbox::entries(records) {
            if version > self.through + 1 {
                self.start_at(version - 1);
            }
            if entry.write.is_toggle() {
                self.note(version, entry, config);
            }
            self.through = version;
        }
    }

    fn note(&mut self, version: Version, entry: &Entry, config: &Config) {
        let group = config.with_rivals(&entry.write.item.action);
        let edge = self.edge(&group[0], &entry.write);
        let before = self.edges.get(&edge).copied();
        let history = self.after(before, &entry.write, version, entry.at);
        self.edges.insert(edge, history);
    }

    /// What is known of an edge once this write to it has been accepted at the time `now`.
    fn after(
        &self,
        before: Option<EdgeHistory>,
        write: &Write,
        version: Version,
        now: i64,
    ) -> EdgeHistory {
        let before = before.unwrap_or_default();
        let dated_ahead = write.is_dated_ahead(now).then(|| self.fingerprint(write));
        EdgeHistory {
            version,
            at: time_after(before.at, write.origin, write.at.unwrap_or(now)),
            dated_ahead: dated_ahead.or(before.dated_ahead),
        }
    }

    /// Distinguishes a retry of a write from other writes to its edge.
    fn fingerprint(&self, write: &Write) -> u64 {
        (self.hasher).hash_one((&write.item.action, write.signed_time()))
    }

    /// The actions of a group share an edge.
    fn edge(&self, first_action: &ActionName, write: &Write) -> u64 {
        (self.hasher).hash_one((first_action, &write.item.id, &write.user))
    }

    /// How to send each write of a batch that is accepted `now`. `None` if its condition is too old.
    pub fn decide<'a>(
        &self,
        writes: impl Iterator<Item = &'a PendingWrite>,
        now: i64,
    ) -> Vec<Option<Mode>> {
        let mut in_batch: HashMap<u64, EdgeHistory> = HashMap::default();
        let decide = |pending: &PendingWrite| {
            let write = &pending.write;
            let edge = self.edge(&pending.actions()[0], write);
            let history = in_batch.get(&edge).or(self.edges.get(&edge)).copied();
            let mode = match pending.condition {
                None => Mode::Plain,
                Some(condition) if condition.since < self.from => return None,
                Some(condition) if self.holds(write, condition, history) => Mode::Conditional,
                Some(_) => return Some(Mode::ReadOnly),
            };
            in_batch.insert(edge, self.after(history, write, Version::MAX, now));
            Some(mode)
        };
        writes.map(decide).collect()
    }

    fn holds(&self, write: &Write, condition: Condition, history: Option<EdgeHistory>) -> bool {
        let history = history.filter(|history| history.version > condition.since);
        let Rule::Newest { last, is_repeat } = condition.rule else {
            return history.is_none();
        };
        let EdgeHistory {
            at, dated_ahead, ..
        } = history.unwrap_or_default();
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
        let (mut window, mut outbox) = (ConflictWindow::default(), Vec::<Entry>::new());
        let mut stood = [0, 0];
        for round in 0..1500 {
            let last_time = |entries: &[Entry], write: &Write| {
                let saves = |write: &Write| write.item.action.action() == "save";
                let same =
                    |e: &&Entry| e.write.user == write.user && saves(&e.write) == saves(write);
                entries.iter().filter(same).map(Entry::time).max()
            };
            let mut pending = |_| {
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
                let mut pending = PendingWrite::new(write, &config);
                pending.condition = Some(Condition {
                    since: since as i64,
                    rule: Rule::Newest {
                        last,
                        is_repeat: false,
                    },
                });
                pending
            };
            let writes: Vec<PendingWrite> = (0..3).map(&mut pending).collect();
            window.cover(
                writes
                    .iter()
                    .map(|o| o.condition.unwrap().since)
                    .min()
                    .unwrap(),
            );
            let entries = outbox[window.through as usize..].to_vec();
            window.follow(
                &[Record {
                    last: outbox.len() as i64,
                    entries,
                }],
                &config,
            );
            for (pending, mode) in writes.iter().zip(window.decide(writes.iter(), NOW)) {
                let stands = pending.write.at >= last_time(&outbox, &pending.write);
                assert_eq!(
                    mode,
                    Some(if stands {
                        Mode::Conditional
                    } else {
                        Mode::ReadOnly
                    })
                );
                stood[usize::from(stands)] += 1;
                if stands {
                    outbox.push(Entry {
                        write: pending.write.clone(),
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
