//! Holds what was seen of stories against the promises.
//!
//! As with likes, the looks at the ledger and at the feed in each calm are operations like any other.

mod calms;
mod spans;
mod tallies;
#[cfg(test)]
mod tests;
mod toggles;

use std::time::Duration;

use super::{Broken, Violation};
use crate::history::{
    History,
    stories::{Action, Deed, Op},
};

/// How many of the operations before a violation are shown with it.
const BEFORE: usize = 24;

/// The operations must be sorted by story, and then by their start.
pub fn check(history: &History, request_limit: Option<Duration>) -> Vec<Violation> {
    let ops = &history.stories.ops;
    let mut found = toggles::check(history);
    for ops in ops.chunk_by(|a, b| a.story == b.story) {
        let tallies = Action::ALL.into_iter().filter(|action| action.is_tally());
        found.extend(tallies.filter_map(|action| tallies::check(history, ops, action)));
    }
    found.extend(calms::check(history));
    let is_slow = |op: &&Op| {
        request_limit.is_some_and(|limit| Duration::from_nanos(op.end - op.start) > limit)
            && history.must_be_quick(op.instance, op.start, op.end)
    };
    let slow = ops.iter().find(is_slow);
    found.extend(slow.map(|op| Violation::at(Broken::SlowRequest, op.end, format!("slow: {op}"))));
    found
}

/// A violation by one reply, with the writes to its action and the jobs that led up to it.
fn violation(
    history: &History,
    broken: Broken,
    op: &Op,
    action: Action,
    detail: &str,
) -> Violation {
    let bears_on = |other: &&Op| {
        let Deed::Write(write, _) = other.deed else {
            return false;
        };
        let is_own = broken == Broken::Count || other.user() == op.user();
        (other.story == op.story || action == Action::Save)
            && [Some(action), action.rival()].contains(&Some(write.action()))
            && (is_own || action.is_tally())
            && other.start <= op.end
    };
    let mut writes: Vec<_> = history.stories.ops.iter().filter(bears_on).collect();
    writes.sort_by_key(|op| op.start);
    let mut detail = format!("{action}: {detail}: {op}");
    for write in &writes[writes.len().saturating_sub(BEFORE)..] {
        detail += &format!("\n    {write}");
    }
    let jobs = history.stories.jobs.iter();
    let jobs = jobs.filter(|job| Some(job.user) == op.user() && job.start <= op.end);
    for job in jobs.rev().take(3) {
        detail += &format!("\n    {job:?}");
    }
    Violation::at(broken, op.end, detail)
}
