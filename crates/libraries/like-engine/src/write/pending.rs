use std::{ops::Range, sync::Arc};

use foldhash::HashMap;
use like_core::{ActionName, Version, Write};
use like_events::Id;
use like_redis::StoredEdge;
use like_runtime::Config;

use crate::batch::MAX_REQUEST_SETS;

/// A write on its way to Redis.
pub struct PendingWrite {
    pub write: Write,
    rivals: Option<Arc<[ActionName]>>,
    pub condition: Option<Condition>,
    /// What the ledger has of its edge, once a lookup has been needed.
    pub stored: Option<Box<StoredEdge>>,
}

/// Makes a write conditional, so that it cannot undo a newer write to its edge.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    /// The ledger's position when it was read. Later writes are found in the outbox.
    pub since: Version,
    pub rule: Rule,
}

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// For a write with its own time: the edge must have no later write.
    Newest {
        /// The time of the edge's last write in the ledger.
        last: Option<i64>,
        /// This write is a retry of the edge's last write that was dated in the future.
        is_repeat: bool,
    },
    /// For a job's write: the edge must not have been written since the job listed it.
    Unchanged,
}

impl PendingWrite {
    pub fn new(write: Write, config: &Config) -> Self {
        let action = config.action(&write.item.action);
        Self {
            rivals: action.and_then(|action| action.rivals.clone()),
            write,
            condition: None,
            stored: None,
        }
    }

    pub fn rivals(&self) -> &[ActionName] {
        self.rivals.as_deref().unwrap_or_default()
    }

    /// The actions whose sets it needs: its own, or its group's.
    pub fn actions(&self) -> &[ActionName] {
        let own = std::slice::from_ref(&self.write.item.action);
        self.rivals.as_deref().unwrap_or(own)
    }

    /// For a write to a group, a key that is equal for all of the user's writes to the item's group.
    pub fn group_edge(&self) -> Option<(ActionName, Id, Option<Id>)> {
        let (first, write) = (self.rivals().first()?, &self.write);
        Some((first.clone(), write.item.id.clone(), write.user.clone()))
    }

    /// Whether it has its own time, and its edge's last time has not been read from the ledger yet.
    pub fn needs_timestamp(&self) -> bool {
        self.write.at.is_some() && self.write.is_toggle() && self.condition.is_none()
    }
}

/// How many sets these writes need at most.
pub fn sets_needed(writes: &[PendingWrite]) -> usize {
    let sets = writes.iter().map(|write| write.actions().len());
    sets.sum::<usize>().min(MAX_REQUEST_SETS)
}

/// Builds the ledger questions for some writes, one for each of a write's actions. Also returns each
/// write's range of questions. One user's writes to an item's group share a range.
pub fn questions<'a, Q>(
    writes: impl Iterator<Item = &'a PendingWrite>,
    question: impl Fn(&'a ActionName, &'a Write) -> Q,
) -> (Vec<Q>, Vec<Range<usize>>) {
    let (mut questions, mut ranges) = (Vec::new(), Vec::new());
    let mut starts = HashMap::default();
    for pending in writes {
        let (actions, next) = (pending.actions(), questions.len());
        let start = pending
            .group_edge()
            .map_or(next, |edge| *starts.entry(edge).or_insert(next));
        if start == next {
            questions.extend(
                actions
                    .iter()
                    .map(|action| question(action, &pending.write)),
            );
        }
        ranges.push(start..start + actions.len());
    }
    (questions, ranges)
}
