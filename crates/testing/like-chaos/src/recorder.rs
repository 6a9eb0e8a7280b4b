//! The history while it is being made, and the clock that it goes by.

use std::{sync::atomic::AtomicBool, time::Instant};

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use like_core::{ActionName, Item};
use like_testkit::wait_for;
use parking_lot::{Mutex, MutexGuard};

use crate::{
    history::{Edge, History, ITEMS, Op, Outcome, PARTITIONS, Time, USERS},
    large_sets,
};

pub struct Recorder {
    began: Instant,
    pub began_at: DateTime<Utc>,
    /// By item.
    partitions: Vec<u8>,
    has_large_sets: bool,
    /// While it is set, the clients send a fifth of their traffic to the largest post.
    pub favours_largest: AtomicBool,
    history: Mutex<History>,
    flow: Mutex<Flow>,
}

/// How acknowledged writes are coming.
#[derive(Clone, Copy, Default)]
pub struct Flow {
    pub writes: u64,
    /// The longest time between two of them in one partition.
    pub stall: Time,
    /// When the latest fault began.
    pub struck: Time,
    /// When the latest was sent, by instance and partition.
    sent: [[Time; PARTITIONS]; 2],
    answered: [Time; PARTITIONS],
    /// By instance.
    pub lists: [Lists; 2],
}

#[derive(Clone, Copy, Default)]
pub struct Lists {
    pub answered: i64,
    /// When the latest one ended, if it failed.
    pub failed_at: Option<Time>,
}

impl Flow {
    /// When a partition's latest acknowledged write was sent.
    pub fn last_sent(&self, partition: u8) -> Time {
        let [first, second] = self.sent.map(|sent| sent[usize::from(partition)]);
        first.max(second)
    }
}

/// An edge from the ids in an event or the ledger, which must be ones that the clients use.
pub fn edge(item: &str, user: &str) -> Result<Edge> {
    let known = item
        .parse()
        .ok()
        .filter(|&item| item < ITEMS)
        .zip(user.parse().ok().filter(|&user| user < USERS));
    let (item, user) =
        known.with_context(|| format!("nobody wrote item {item:?}, user {user:?}"))?;
    Ok(Edge { item, user })
}

/// All the actions of an item share its partition.
pub fn partition(kind: &str, item: u16) -> Result<u8> {
    let item = Item {
        action: ActionName::new(kind, "like"),
        id: item.to_string().parse()?,
    };
    Ok(item.partition(PARTITIONS.try_into()?).try_into()?)
}

impl Recorder {
    pub fn new(has_large_sets: bool) -> Result<Self> {
        let partition = |item| partition("post", item);
        Ok(Self {
            began: Instant::now(),
            began_at: Utc::now(),
            partitions: (0..ITEMS).map(partition).collect::<Result<_>>()?,
            has_large_sets,
            favours_largest: AtomicBool::new(false),
            history: Mutex::default(),
            flow: Mutex::default(),
        })
    }

    pub fn now(&self) -> Time {
        self.began.elapsed().as_nanos() as Time
    }

    pub fn time_of(&self, at: DateTime<Utc>) -> Time {
        (at - self.began_at).to_std().unwrap_or_default().as_nanos() as Time
    }

    pub fn partition(&self, item: u16) -> u8 {
        self.partitions[usize::from(item)]
    }

    /// How many likes of a post are not the clients'. The history's counts leave them out.
    pub fn other_likes(&self, item: u16) -> i32 {
        match self.has_large_sets {
            true => large_sets::other_likes(item),
            false => 0,
        }
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        self.history.lock()
    }

    pub fn has_unfinished_job(&self) -> bool {
        let jobs = &self.history().stories.jobs;
        jobs.iter().any(|job| job.done == Time::MAX)
    }

    pub fn flow(&self) -> Flow {
        *self.flow.lock()
    }

    /// Waits until each instance has acknowledged, in every partition, a write sent after a time.
    pub async fn writes_flow_after(&self, time: Time) -> Result<()> {
        let flowing = || {
            self.flow()
                .sent
                .as_flattened()
                .iter()
                .all(|&sent| sent > time)
        };
        wait_for("writes to resume", || async { flowing().then_some(()) }).await
    }

    /// Measures [`Flow::stall`] from now on.
    pub fn watch_for_stalls(&self) {
        let mut flow = self.flow.lock();
        (flow.stall, flow.answered) = (0, [self.now(); PARTITIONS]);
        flow.struck = self.now();
    }

    /// Records a request that has just ended.
    pub fn record(
        &self,
        instance: Option<u8>,
        start: Time,
        outcomes: impl IntoIterator<Item = (Edge, Outcome)>,
    ) {
        let (end, mut history, mut flow) = (self.now(), self.history(), self.flow.lock());
        for (edge, outcome) in outcomes {
            history.ops.push(Op {
                start,
                end,
                edge,
                instance,
                outcome,
            });
            if let (Some(instance), Outcome::Wrote { .. }) = (instance, outcome) {
                let partition = usize::from(self.partition(edge.item));
                flow.writes += 1;
                flow.stall = flow.stall.max(end.saturating_sub(flow.answered[partition]));
                flow.answered[partition] = end;
                let sent = &mut flow.sent[usize::from(instance)][partition];
                *sent = start.max(*sent);
            }
        }
    }

    /// Records that a request for a list or a total has ended.
    pub fn note_list(&self, instance: u8, answered: bool) {
        self.history().lists += usize::from(answered);
        let lists = &mut self.flow.lock().lists[usize::from(instance)];
        lists.answered += i64::from(answered);
        lists.failed_at = (!answered).then(|| self.now());
    }

    pub fn surprise(&self, what: String) {
        self.history().surprises.push((self.now(), what));
    }
}
