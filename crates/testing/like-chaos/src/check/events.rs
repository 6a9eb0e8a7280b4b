//! Every acknowledged change has its `.changed` event, and every event has its write.

use std::collections::BTreeSet;

use super::{Broken, Violation};
use crate::history::{Change, History, Op, Outcome, Time};

/// An event's time is from Redis's wall clock, and a request's from a monotonic one.
const CLOCK_SLACK: Time = 250_000_000;

/// Versions are counted for each partition. `changes` are sorted and have no repeats.
pub fn reused_versions(changes: &[Change]) -> Vec<Violation> {
    let same = changes.chunk_by(|a, b| (a.partition, a.version) == (b.partition, b.version));
    let reused = same.filter(|same| same.len() > 1);
    reused
        .map(|same| {
            violation(
                Broken::ReusedVersion,
                &same[0],
                format!("one version for {same:?}"),
            )
        })
        .collect()
}

/// Checks one edge.
pub fn check(history: &History, ops: &[&Op], changes: &[Change]) -> Vec<Violation> {
    let (mut owed, mut possible) = (Vec::new(), Vec::new());
    for &op in ops {
        match op.outcome {
            Outcome::Wrote {
                on,
                changed: true,
                count,
            } => {
                possible.push((op.end, on, op));
                if !history.round(op.end).loses_events() {
                    owed.push((op.end, (on, count), op));
                }
            }
            Outcome::Unsure { on } => possible.push((history.round(op.end).calm, on, op)),
            _ => {}
        }
    }
    let (missing, _) = pair(owed, changes, |change| (change.on, change.count));
    let (_, extra) = pair(possible, changes, |change| change.on);
    let missing = missing.map(|op| Violation::of(Broken::MissingEvent, op, "no event came for"));
    let extra = extra.map(|change| {
        violation(
            Broken::ExtraEvent,
            change,
            format!("no write is left for {change:?}"),
        )
    });
    missing.into_iter().chain(extra).collect()
}

/// Pairs as many writes as can be with an event each, of the same key and from between the write's
/// start and its deadline. Returns a write and an event that are left over.
fn pair<'a, K: Ord + Copy>(
    mut writes: Vec<(Time, K, &'a Op)>,
    changes: &'a [Change],
    key: impl Fn(&Change) -> K,
) -> (Option<&'a Op>, Option<&'a Change>) {
    let entry = |(number, change): (usize, &Change)| (key(change), change.at, number);
    let mut free: BTreeSet<_> = changes.iter().enumerate().map(entry).collect();
    writes.sort_unstable_by_key(|(deadline, ..)| *deadline);
    let mut left = None;
    for (deadline, key, op) in writes {
        let from = (key, op.start.saturating_sub(CLOCK_SLACK), 0);
        let until = (key, deadline.saturating_add(CLOCK_SLACK), usize::MAX);
        match free.range(from..=until).next().copied() {
            Some(event) => drop(free.remove(&event)),
            None => left = left.or(Some(op)),
        }
    }
    (left, free.first().map(|(.., number)| &changes[*number]))
}

fn violation(broken: Broken, change: &Change, detail: String) -> Violation {
    Violation {
        broken,
        at: change.at,
        item: Some(change.edge.item),
        user: Some(change.edge.user),
        detail,
    }
}
