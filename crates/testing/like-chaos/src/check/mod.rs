//! Holds a history against the promises.
//!
//! The reads of the ledger in each calm, and of every edge through the API at the end, are
//! operations like any other. So the check of each edge also shows that Redis and the ledger agree
//! with each other and with every acknowledged write.

mod counts;
mod edge;
mod events;
pub mod stalls;
mod stories;
#[cfg(test)]
mod tests;

use std::time::Duration;

use crate::history::{Change, History, Op, Time, USERS};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Broken {
    /// No order of an edge's operations explains their replies.
    Linearizability,
    /// A count is below the edges that were certainly on, or above those possibly on.
    Count,
    /// An edge of a story shows a state that its writes and its user's jobs cannot have left.
    State,
    /// Two actions of a group are on.
    Group,
    /// A write with an older time undid a newer one, or the newest did not stand.
    LatestTime,
    /// A key or a viewer was counted twice, or never.
    Once,
    /// A user stays past the cap, or lost more than the excess.
    Cap,
    /// A suspended user's write was taken, or another's was refused.
    Bar,
    /// The ledger, a column, the `.count` events, the feed, a total or a ranking differ in a calm.
    Agreement,
    MissingEvent,
    /// A `.changed` event has no write of its own.
    ExtraEvent,
    /// The `.changed` events of stories do not lead from one calm to the next.
    Replay,
    ReusedVersion,
    SlowRequest,
    /// The status said healthy when work had stalled for over 30 s.
    FalseHealth,
    /// A stall went on for over 30 s with nothing broken.
    EndlessStall,
    Contract,
}

#[derive(Clone, Debug)]
pub struct Violation {
    pub broken: Broken,
    pub at: Time,
    pub item: Option<u16>,
    /// Set if only one edge of the item is concerned.
    pub user: Option<u8>,
    pub detail: String,
}

impl Violation {
    /// One that concerns no post.
    fn at(broken: Broken, at: Time, detail: String) -> Self {
        Self {
            broken,
            at,
            item: None,
            user: None,
            detail,
        }
    }

    fn of(broken: Broken, op: &Op, detail: &str) -> Self {
        Self {
            broken,
            at: op.end,
            item: Some(op.edge.item),
            user: Some(op.edge.user),
            detail: format!("{detail}: {op}"),
        }
    }
}

/// Every violation, the earliest first. It sorts the history, and drops events that came twice.
pub fn check(history: &mut History, request_limit: Option<Duration>) -> Vec<Violation> {
    history
        .ops
        .sort_unstable_by_key(|op| (op.edge.item, op.start));
    (history.stories.ops).sort_unstable_by_key(|op| (op.story, op.start));
    history.changes.sort_unstable();
    history.changes.dedup();
    let mut found = events::reused_versions(&history.changes);
    history.changes.sort_unstable_by_key(|change| change.edge);

    let history = &*history;
    let mut changes = history.changes.chunk_by(|a, b| a.edge == b.edge).peekable();
    for ops in history.ops.chunk_by(|a, b| a.edge.item == b.edge.item) {
        let mut edges = vec![Vec::new(); USERS.into()];
        for op in ops {
            edges[usize::from(op.edge.user)].push(op);
        }
        edges.retain(|ops| !ops.is_empty());
        for ops in &edges {
            found.extend(edge::check(history, ops));
            let edge = ops[0].edge;
            while let Some(strays) = changes.next_if(|changes| changes[0].edge < edge) {
                found.extend(events::check(history, &[], strays));
            }
            let own: Option<&[Change]> = changes.next_if(|changes| changes[0].edge == edge);
            found.extend(events::check(history, ops, own.unwrap_or_default()));
        }
        found.extend(counts::check(history, ops, &edges));
    }
    found.extend(changes.flat_map(|strays| events::check(history, &[], strays)));
    found.extend(disagreements(history));

    if let Some((limit, op)) = request_limit.zip(history.longest_request())
        && Duration::from_nanos(op.end - op.start) > limit
    {
        found.push(Violation::of(
            Broken::SlowRequest,
            op,
            &format!("it took over {limit:?}"),
        ));
    }
    found.extend(stories::check(history, request_limit));
    found.extend(stalls::check(history));
    let surprises = history.surprises.iter().cloned();
    found.extend(surprises.map(|(at, detail)| Violation::at(Broken::Contract, at, detail)));
    found.sort_by_key(|violation| violation.at);
    found
}

fn disagreements(history: &History) -> Vec<Violation> {
    let mut found = Vec::new();
    let mut at_last_wipe = &Vec::new();
    for round in &history.rounds {
        if round.loses_events() {
            at_last_wipe = &round.census;
        }
        for (item, one) in (0..).zip(&round.census) {
            if !one.agrees(at_last_wipe.get(usize::from(item))) {
                found.push(Violation {
                    broken: Broken::Agreement,
                    at: round.calm,
                    item: Some(item),
                    user: None,
                    detail: format!("item {item} is settled as {one:?}"),
                });
            }
        }
    }
    found
}
