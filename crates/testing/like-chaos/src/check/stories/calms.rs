//! In a calm every place agrees with the ledger, the cap holds, and the events tell what changed.

use std::collections::BTreeMap;

use super::{Broken, Violation};
use crate::history::{
    History, Round,
    stories::{Action, Answer, CAP, Calm, Change, Deed, Edge, Op},
};

pub fn check(history: &History) -> Vec<Violation> {
    let mut changes = vec![Vec::new(); history.rounds.len() + 1];
    for change in &history.stories.changes {
        let is_before = |round: &Round| {
            let position = round.stories.positions.get(usize::from(change.story));
            position.is_some_and(|position| *position < change.version)
        };
        changes[history.rounds.partition_point(is_before)].push(change);
    }
    let mut ops = vec![Vec::new(); history.rounds.len()];
    for op in &history.stories.ops {
        ops[history.round_number(op.end)].push(op);
    }

    let (mut found, empty) = (Vec::new(), Calm::default());
    let (mut before, mut at_last_wipe) = (&empty, &empty);
    for ((round, changes), ops) in history.rounds.iter().zip(changes).zip(ops) {
        let calm = &round.stories;
        if calm.positions.is_empty() {
            continue;
        }
        let mut note = |broken, detail: Option<String>| {
            found.extend(detail.map(|detail| Violation::at(broken, round.calm, detail)));
        };
        if round.loses_events() {
            at_last_wipe = calm;
        } else {
            note(Broken::MissingEvent, unannounced(&ops, &changes));
            // There, a write that was undone may have had its event.
            if !round.fails_redis() {
                note(Broken::Replay, replay(before, &changes, calm));
            }
        }
        note(Broken::ReusedVersion, reused_version(&changes));
        note(Broken::Agreement, disagreement(calm, at_last_wipe));

        let mut given = BTreeMap::new();
        for edge in &calm.edges {
            *given.entry((edge.user, edge.action)).or_insert(0) += 1;
        }
        let totals = &calm.totals;
        let wrong = (given != *totals).then(|| format!("the totals are {totals:?}, not {given:?}"));
        note(Broken::Agreement, wrong);
        let past = given
            .iter()
            .find(|((_, action), n)| *action == Action::Save && **n > CAP as i64);
        note(
            Broken::Cap,
            past.map(|((user, _), n)| format!("user {user} is left with {n} saves")),
        );
        before = calm;
    }
    found
}

fn disagreement(calm: &Calm, at_last_wipe: &Calm) -> Option<String> {
    calm.counts
        .iter()
        .find_map(|(key @ (story, action), places)| {
            let then = at_last_wipe.counts.get(key).map(|then| &then.census);
            let edges = places.census.edges;
            let agrees =
                places.census.agrees(then) && places.feed == edges && places.ranked == [edges; 2];
            (!agrees).then(|| format!("{action} of story {story} is settled as {places:?}"))
        })
}

fn reused_version(changes: &[&Change]) -> Option<String> {
    let same = |a: &Change, b: &Change| (a.story, a.version) == (b.story, b.version);
    let pair = changes.windows(2).find(|pair| same(pair[0], pair[1]))?;
    Some(format!("one version for {pair:?}"))
}

/// An acknowledged change that has no event of its own.
fn unannounced(ops: &[&Op], changes: &[&Change]) -> Option<String> {
    let mut free = BTreeMap::<_, i32>::new();
    for one in changes {
        *free
            .entry((one.story, one.action, one.user, one.on, one.count))
            .or_default() += 1;
    }
    ops.iter().find_map(|op| match op.deed {
        Deed::Write(write, Answer::Done(reply)) if reply.changed => {
            let key = (
                op.story,
                write.action(),
                op.user(),
                reply.active,
                reply.count,
            );
            let left = free.entry(key).or_default();
            *left -= 1;
            (*left < 0).then(|| format!("no event came for {op}"))
        }
        _ => None,
    })
}

/// A subscriber who applies each event in turn must get from one calm to the next. This covers the
/// changes that no reply shows: those of groups, the cap and jobs.
fn replay(before: &Calm, changes: &[&Change], after: &Calm) -> Option<String> {
    let counts = |calm: &Calm| -> BTreeMap<_, _> {
        let counts = calm
            .counts
            .iter()
            .map(|(key, places)| (*key, places.census.ledger));
        counts.filter(|(_, count)| *count != 0).collect()
    };
    let (mut edges, mut counted) = (before.edges.clone(), counts(before));
    for &change in changes {
        let Change {
            story, action, on, ..
        } = *change;
        let changed = change.user.is_none_or(|user| {
            let edge = |action| Edge {
                story,
                action,
                user,
            };
            let has_rival = (action.rival()).is_some_and(|rival| edges.contains(&edge(rival)));
            if on {
                !has_rival && edges.insert(edge(action))
            } else {
                edges.remove(&edge(action))
            }
        });
        let count = counted.entry((story, action)).or_default();
        *count += if on { 1 } else { -1 };
        if !changed || *count != change.count {
            return Some(format!(
                "{change:?} does not follow from the events before it"
            ));
        }
    }
    counted.retain(|_, count| *count != 0);
    let differ = Vec::from_iter(edges.symmetric_difference(&after.edges));
    (!differ.is_empty() || counted != counts(after)).then(|| {
        let counts = counts(after).into_iter();
        let counts = Vec::from_iter(counts.filter(|(key, count)| counted.get(key) != Some(count)));
        format!("the events do not lead to the ledger's edges {differ:?} and counts {counts:?}")
    })
}
