use std::{ops::Range, sync::Arc};

use foldhash::HashMap;
use like_core::{ActionName, Version, Write};
use like_events::Id;
use like_redis::StoredEdge;
use like_runtime::Config;

/// A write on its way to Redis.
pub struct Order {
    pub write: Write,
    rivals: Option<Arc<[ActionName]>>,
    pub guard: Option<Guard>,
    pub stored: Option<Box<StoredEdge>>,
}

/// What the ledger said of a write's edge, which holds only until the edge is written again.
#[derive(Clone, Copy, Debug)]
pub enum Guard {
    /// It was last written at this time, if ever.
    Timed {
        since: Version,
        last: Option<i64>,
        /// This write repeats the edge's last one that was dated ahead.
        is_repeat: bool,
    },
    /// A job listed it.
    Listed { since: Version },
}

impl Guard {
    /// The ledger's position at the time.
    pub fn since(self) -> Version {
        let (Self::Timed { since, .. } | Self::Listed { since }) = self;
        since
    }
}

impl Order {
    pub fn new(write: Write, config: &Config) -> Self {
        let action = config.action(&write.item.action);
        Self {
            rivals: action.and_then(|action| action.rivals.clone()),
            write,
            guard: None,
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

    /// For a write to a group, what it shares with that user's other writes to the item's group.
    pub fn group_edge(&self) -> Option<(ActionName, Id, Option<Id>)> {
        let (first, write) = (self.rivals().first()?, &self.write);
        Some((first.clone(), write.item.id.clone(), write.user.clone()))
    }

    /// Whether it has its own time, and the ledger has not been asked for its edge's.
    pub fn needs_time(&self) -> bool {
        self.write.at.is_some() && self.write.is_toggle() && self.guard.is_none()
    }
}

/// What to ask the ledger for some writes: a question for each of a write's actions, and for each
/// write the range of its questions. One user's writes to an item's group share theirs.
pub fn questions<'a, Q>(
    orders: impl Iterator<Item = &'a Order>,
    question: impl Fn(&'a ActionName, &'a Write) -> Q,
) -> (Vec<Q>, Vec<Range<usize>>) {
    let (mut questions, mut ranges) = (Vec::new(), Vec::new());
    let mut starts = HashMap::default();
    for order in orders {
        let (actions, next) = (order.actions(), questions.len());
        let start = order
            .group_edge()
            .map_or(next, |edge| *starts.entry(edge).or_insert(next));
        if start == next {
            questions.extend(actions.iter().map(|action| question(action, &order.write)));
        }
        ranges.push(start..start + actions.len());
    }
    (questions, ranges)
}
