//! Writes and reads of any items, within a deadline.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use foldhash::HashSet;
use futures_util::future::{join_all, try_join_all};
use like_core::{Item, Version, Write};
use like_events::Id;
use like_redis::{Outcome, Reading};
use tokio::{
    sync::Notify,
    time::{Instant, timeout, timeout_at},
};

use super::{
    Engine,
    routing::{merge, must_wait, read_sizes, single_partition, split},
};
use crate::{
    error::Unavailable,
    write::{Condition, PendingWrite, Rule},
};

const DEADLINE: Duration = Duration::from_secs(4);

impl Engine {
    /// Why a write that arrives now should be refused before it is parsed.
    pub fn refuses_writes(&self) -> Option<Unavailable> {
        if self.resources.write_overload.is_on() {
            return Some(Unavailable::Overloaded);
        }
        let mut partitions = self.partitions.iter().map(|partition| partition.open());
        let is_full = partitions
            .all(|open| open.is_ok_and(|open| open.is_backlog_full.load(Ordering::Relaxed)));
        is_full.then_some(Unavailable::Backlog)
    }

    pub fn refuses_reads(&self) -> Option<Unavailable> {
        (self.resources.read_overload.is_on()).then_some(Unavailable::Overloaded)
    }

    /// Applies writes, and returns once they are safe. Writes to the same item are applied in order.
    pub async fn write(&self, mut writes: Vec<Write>) -> Vec<Result<Outcome, Unavailable>> {
        let deadline = Instant::now() + DEADLINE;
        let mut results = Vec::new();
        while let Some(index) = must_wait(&writes, &self.config) {
            let first = writes.drain(..index).collect();
            results.extend(Box::pin(self.write_until(first, None, deadline)).await);
        }
        let last = self.write_until(writes, None, deadline).await;
        if results.is_empty() {
            return last;
        }
        [results, last].concat()
    }

    /// Like [`Self::write`], but sends nothing after `deadline`. A job passes as `listed_at` each
    /// partition's position when it listed the edges. An edge that was written since is then left alone.
    pub async fn write_until(
        &self,
        writes: Vec<Write>,
        listed_at: Option<&[Version]>,
        deadline: Instant,
    ) -> Vec<Result<Outcome, Unavailable>> {
        let size = writes.len();
        let mut results = vec![Err(Unavailable::Timeout); size];
        let _permit = match self.reserve(size) {
            Ok(permit) => permit,
            Err(why) => return vec![Err(why); size],
        };
        let pending = |write: Write| {
            let positions = listed_at.filter(|_| write.is_toggle());
            let condition = positions.map(|positions| Condition {
                since: positions[self.partition_of(&write.item)],
                rule: Rule::Unchanged,
            });
            let mut pending = PendingWrite::new(write, &self.config);
            pending.condition = condition;
            pending
        };
        let writes: Vec<_> = writes.into_iter().map(pending).collect();
        let partitions = self.config.partitions;
        if let Some(partition) = single_partition(partitions, writes.iter().map(item_and_sets)) {
            (self.write_part(partition, writes, deadline, None, &mut results)).await;
            return results;
        }
        // The parts for one partition must reach Redis in order. Each waits only until the previous one
        // is applied, so that they all wait for the broker's confirms at the same time.
        let mut latest: Vec<Option<Arc<Notify>>> = vec![None; self.partitions.len()];
        // A user's later writes to an item's group need no sets or lookups beyond the first one's.
        let mut seen = HashSet::default();
        let sets = |part: usize, _, pending: &PendingWrite| {
            let is_first = (pending.group_edge()).is_some_and(|edge| seen.insert((part, edge)));
            if is_first { pending.actions().len() } else { 1 }
        };
        let mut sends = Vec::new();
        for part in split(partitions, writes, |pending| &pending.write.item, sets) {
            let applied = Arc::new(Notify::new());
            let previous = latest[part.partition].replace(applied.clone());
            sends.push(async move {
                if let Some(previous) = previous {
                    previous.notified().await;
                }
                let (writes, notify) = (part.entries, Some(&applied));
                let mut results = vec![Err(Unavailable::Timeout); writes.len()];
                (self.write_part(part.partition, writes, deadline, notify, &mut results)).await;
                applied.notify_one();
                (part.indexes, results)
            });
        }
        merge(Box::pin(join_all(sends)).await, results)
    }

    async fn write_part(
        &self,
        partition: usize,
        writes: Vec<PendingWrite>,
        deadline: Instant,
        applied: Option<&Arc<Notify>>,
        results: &mut [Result<Outcome, Unavailable>],
    ) {
        match self.partitions[partition].open() {
            Ok(open) => {
                let _ = timeout_at(
                    deadline,
                    open.writer.write(writes, deadline, applied, results),
                )
                .await;
            }
            Err(why) => results.fill(Err(why)),
        }
    }

    /// Reads each item's count and, with a user, whether that user's toggle is on. Adjacent
    /// actions of one item are read at one instant.
    pub async fn read(
        &self,
        items: Vec<Item>,
        user: Option<Id>,
    ) -> Result<Vec<Reading>, Unavailable> {
        let (size, partitions) = (items.len(), self.config.partitions);
        let _permit = self.reserve(size)?;
        let read = async |partition: usize, items: Vec<Item>| {
            let open = self.partitions[partition].open()?;
            let readings = timeout(DEADLINE, open.reader.read(items, user.clone())).await;
            readings.unwrap_or(Err(Unavailable::Timeout))
        };
        if let Some(partition) =
            single_partition(partitions, items.iter().zip(std::iter::repeat(1)))
        {
            return read(partition, items).await;
        }
        let sizes = read_sizes(&items);
        let parts = split(partitions, items, |item| item, |_, index, _| sizes[index]);
        let parts = parts.into_iter().map(async |part| {
            Ok::<_, Unavailable>((part.indexes, read(part.partition, part.entries).await?))
        });
        let parts = try_join_all(parts).await?;
        Ok(merge(parts, vec![Reading::default(); size]))
    }
}

fn item_and_sets(pending: &PendingWrite) -> (&Item, usize) {
    (&pending.write.item, pending.actions().len())
}
