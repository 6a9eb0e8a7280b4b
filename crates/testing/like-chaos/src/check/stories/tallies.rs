//! A tally counts each key and each viewer once, and is between what was acknowledged and sent.

use std::collections::{BTreeMap, BTreeSet};

use super::{Broken, Violation, violation};
use crate::history::{
    History, Time,
    stories::{Action, Answer, Deed, Op, Write},
};

/// The first violation by one tally. `ops` are its story's, sorted by their start.
pub fn check(history: &History, ops: &[Op], action: Action) -> Option<Violation> {
    let found = |broken, op, detail: &str| Some(violation(history, broken, op, action, detail));
    // The tries at each addition. One without a key or a viewer has only one.
    let mut additions = BTreeMap::<Result<u32, usize>, Vec<(&Op, Answer)>>::new();
    for (place, op) in ops.iter().enumerate() {
        if let Deed::Write(write @ Write::Add { once, .. }, answer) = op.deed
            && write.action() == action
            && answer != Answer::Barred
        {
            additions
                .entry(once.ok_or(place))
                .or_default()
                .push((op, answer));
        }
    }

    let (mut sent, mut acknowledged, mut totals) = (Vec::new(), Vec::new(), BTreeSet::new());
    for tries in additions.values() {
        let replies = tries.iter().filter_map(|(op, answer)| match answer {
            Answer::Done(reply) => Some((*op, reply)),
            _ => None,
        });
        let first_end = replies
            .clone()
            .map(|(op, _)| op.end)
            .min()
            .unwrap_or(Time::MAX);
        let mut counted = false;
        for (op, reply) in replies.clone().filter(|(_, reply)| reply.changed) {
            if std::mem::replace(&mut counted, true) || op.start > first_end {
                return found(Broken::Once, op, "it was counted before");
            }
            if !totals.insert(reply.count) {
                return found(Broken::Count, op, "another addition made the same total");
            }
        }
        let may_have =
            |(op, answer): &(&Op, Answer)| *answer == Answer::Unsure && op.start <= first_end;
        if !counted && !tries.iter().any(may_have) {
            return found(Broken::Once, tries[0].0, "no try counted it");
        }
        sent.push(tries[0].0.start);
        acknowledged.push(first_end);
    }
    sent.sort_unstable();
    acknowledged.sort_unstable();

    ops.iter().find_map(|op| {
        let least = acknowledged.partition_point(|end| *end < op.start) as i64;
        let most = sent.partition_point(|start| *start <= op.end) as i64;
        match (least..=most).contains(&op.count(action)?) {
            true => None,
            false => found(
                Broken::Count,
                op,
                &format!("the count was from {least} to {most}"),
            ),
        }
    })
}
