//! The write path of one partition.
//!
//! Most writes go straight to the [`WriteTask`]. A write with its own time first gets a condition
//! from the ledger. A write to an item that Redis does not hold in full is sent again after a lookup.

mod conflict_window;
mod edge_timestamps;
mod pending;
mod task;

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use like_core::{Item, Origin};

use like_redis::{Attempt, Outcome, StoredEdge, WriteStatus};
use tokio::{sync::Notify, time::Instant};

use crate::{
    batch::{self, Batcher, Overload, Sender, ask},
    epoch::Tasks,
    error::Unavailable,
    residency::{ColdItems, Lookup, Purpose},
};
pub use pending::{Condition, PendingWrite, Rule};
pub use task::WriteTask;
use task::{WriteReply, WriteRequest};

/// When Redis is full, a write gives the evictor this long before it tries again.
const MEMORY_PAUSE: Duration = Duration::from_millis(25);
/// The outcome of a job's write that is dropped without reading its edge.
const DROPPED: Outcome = Outcome {
    write_status: WriteStatus::Superseded,
    active: false,
    count: 0,
};

type WriteResult = Result<Outcome, Unavailable>;

/// The writes of one request that have no result yet, and the index of each one's result.
struct Unfinished<'a> {
    writes: Vec<PendingWrite>,
    indexes: Vec<usize>,
    results: &'a mut [WriteResult],
}

impl Unfinished<'_> {
    /// Shows `keep` each write and its result, in order, and keeps those for which it returns true.
    fn retain(&mut self, mut keep: impl FnMut(&mut PendingWrite, &mut WriteResult) -> bool) {
        let mut indexes = std::mem::take(&mut self.indexes).into_iter();
        self.writes.retain_mut(|pending| {
            let index = (indexes.next()).filter(|&index| keep(pending, &mut self.results[index]));
            self.indexes.extend(index);
            index.is_some()
        });
    }
}

pub struct Writer {
    writes: Sender<WriteRequest, WriteReply>,
    timestamps: Sender<Vec<PendingWrite>, Vec<PendingWrite>>,
    cold_items: ColdItems,
}

impl Writer {
    pub fn start(
        task: WriteTask,

        cold_items: ColdItems,
        overload: Overload,
        tasks: &mut Tasks,
    ) -> Self {
        let (timestamps, requests) = batch::channel();
        let (epoch, ledger) = (task.epoch.clone(), task.ledger.clone());
        tasks.spawn(edge_timestamps::run(epoch, ledger, requests));
        let (writes, requests) = batch::channel();
        tasks.spawn(task.run(Batcher::new("write", requests, Some(overload))));
        Self {
            writes,
            timestamps,
            cold_items,
        }
    }

    /// Applies writes in order. Each result is stored as soon as it is known, so it survives if the
    /// caller times out on the rest. `applied` is notified once Redis has all of the writes.
    pub async fn write(
        &self,
        writes: Vec<PendingWrite>,
        deadline: Instant,
        applied: Option<&Arc<Notify>>,
        results: &mut [WriteResult],
    ) {
        let indexes = (0..writes.len()).collect();
        let mut left = Unfinished {
            writes,
            indexes,
            results,
        };
        while !left.writes.is_empty() {
            if let Err(why) = self.attempt(&mut left, deadline, applied).await {
                // The results start as timeouts. A write that timed out waiting for memory keeps that cause.
                if why != Unavailable::Timeout {
                    (left.indexes.iter()).for_each(|&index| left.results[index] = Err(why));
                }
                if why != Unavailable::Memory {
                    return;
                }
                tokio::time::sleep(MEMORY_PAUSE).await;
            }
        }
    }

    /// The rare steps are boxed, which keeps the future of an ordinary write small.
    async fn attempt(
        &self,
        left: &mut Unfinished<'_>,
        deadline: Instant,
        applied: Option<&Arc<Notify>>,
    ) -> Result<(), Unavailable> {
        if left.writes.iter().any(PendingWrite::needs_timestamp) {
            Box::pin(self.add_conditions(left)).await?;
            if left.writes.is_empty() {
                return Ok(());
            }
        }
        let request = WriteRequest {
            writes: std::mem::take(&mut left.writes),
            deadline,
            applied: applied.cloned(),
        };
        let attempts;
        (left.writes, attempts) = ask(&self.writes, request).await?;
        let (mut attempts, mut is_cold) = (attempts?.into_iter(), false);
        left.retain(|pending, result| {
            match (attempts.next(), pending.condition.map(|c| c.rule)) {
                (Some(Attempt::Done(outcome)), _) => *result = Ok(outcome),
                (Some(Attempt::Conflict), Some(Rule::Unchanged)) => *result = Ok(DROPPED),
                (Some(Attempt::Conflict), _) => {
                    pending.condition = None;
                    return true;
                }
                _ => {
                    is_cold = true;
                    return true;
                }
            }
            false
        });
        if is_cold {
            Box::pin(self.look_up(left)).await?;
        }
        Ok(())
    }

    async fn add_conditions(&self, left: &mut Unfinished<'_>) -> Result<(), Unavailable> {
        left.writes = ask(&self.timestamps, std::mem::take(&mut left.writes)).await?;
        // An import does not use the count in the reply, so its outdated rows need not go to Redis.
        left.retain(
            |PendingWrite {
                 write, condition, ..
             },
             result| match condition.map(|c| c.rule) {
                Some(Rule::Newest { last, .. })
                    if write.origin == Origin::Import && !write.outranks(last) =>
                {
                    *result = Ok(DROPPED);
                    false
                }
                _ => true,
            },
        );
        Ok(())
    }

    /// Looks up the writes' edges in the ledger, all at one position so that they keep their order.
    /// Afterwards their items are not cold, unless they have been evicted again.
    async fn look_up(&self, left: &mut Unfinished<'_>) -> Result<(), Unavailable> {
        let (edges, ranges) = pending::questions(left.writes.iter(), |action, write| {
            let (action, id) = (action.clone(), write.item.id.clone());
            (Item { action, id }, write.user.clone())
        });
        let (mut tallies, mut purpose) = (Vec::new(), Purpose::Job);
        for PendingWrite { write, .. } in &left.writes {
            if !write.is_toggle() && !tallies.contains(&write.item.action) {
                tallies.push(write.item.action.clone());
            }
            if write.origin == Origin::User {
                purpose = Purpose::Write;
            }
        }
        let lookup = Lookup {
            edges,
            tallies,
            purpose,
        };
        let found = self.cold_items.look_up(lookup).await?;
        for (pending, range) in left.writes.iter_mut().zip(ranges) {
            pending.stored = Some(Box::new(StoredEdge {
                position: found.position,
                active: found.edges[range].iter().map(|edge| edge.active).collect(),
            }));
        }
        if !found.large_tallies.is_empty() {
            self.load_tallies(found.large_tallies, purpose, left).await;
        }
        Ok(())
    }

    /// Waits for large tallies to load, and keeps the writes that are worth another try.
    async fn load_tallies(
        &self,
        tallies: HashSet<Item>,
        purpose: Purpose,
        left: &mut Unfinished<'_>,
    ) {
        let load = async |tally: Item| {
            (
                tally.clone(),
                self.cold_items.load_tally(tally, purpose).await,
            )
        };
        let loads = HashMap::from_iter(join_all(tallies.into_iter().map(load)).await);
        left.retain(|pending, result| match loads.get(&pending.write.item) {
            None | Some(Ok(())) => true,
            Some(&Err(why)) => {
                *result = Err(why);
                why == Unavailable::Memory
            }
        });
        if loads.values().any(|load| *load == Err(Unavailable::Memory)) {
            tokio::time::sleep(MEMORY_PAUSE).await;
        }
    }
}
