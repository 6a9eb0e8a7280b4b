//! The read path of one partition.
//!
//! A read is answered as of one instant: from the read cache and Redis, and from the ledger for the
//! items that Redis does not hold.

mod cache;
mod last_write_index;
mod task;

use like_core::{Item, Version};
use like_events::Id;
use like_redis::Reading;

use crate::{
    batch::{self, Batcher, Overload, Sender, ask},
    epoch::Tasks,
    error::Unavailable,
    metrics::METRICS,
    residency::{ColdItems, Lookup, LookupResult, Purpose, Residency},
};
pub use last_write_index::EdgeEnd;

use task::{ReadReply, ReadRequest};

pub struct PartitionReader {
    reads: Sender<ReadRequest, ReadReply>,
    cold_items: ColdItems,
}

impl PartitionReader {
    pub fn start(
        residency: Residency,
        cold_items: ColdItems,
        overload: Overload,
        tasks: &mut Tasks,
    ) -> Self {
        let (reads, requests) = batch::channel();
        let batcher = Batcher::new("read", requests, Some(overload));
        tasks.spawn(task::run(residency, batcher));
        Self { reads, cold_items }
    }

    /// Reads each item's count and, with a user, whether that user's toggle is on.
    pub async fn read(
        &self,
        items: Vec<Item>,
        user: Option<Id>,
    ) -> Result<Vec<Reading>, Unavailable> {
        let found = self.read_redis(items, &user).await?;
        match found.readings.iter().map(|held| held.reading()).collect() {
            Some(readings) => Ok(readings),
            None => Box::pin(self.complete_from_ledger(found, user)).await,
        }
    }

    /// Returns a version that includes every write to these ends that was accepted before this call.
    /// Without ends, that is the partition's head.
    pub async fn last_write(&self, ends: &[EdgeEnd]) -> Result<Version, Unavailable> {
        let (items, user, ends) = (Vec::new(), None, ends.to_vec());
        let request = ReadRequest { items, user, ends };
        Ok(ask(&self.reads, request).await?.head)
    }

    async fn read_redis(
        &self,
        items: Vec<Item>,
        user: &Option<Id>,
    ) -> Result<ReadReply, Unavailable> {
        let (user, ends) = (user.clone(), Vec::new());
        ask(&self.reads, ReadRequest { items, user, ends }).await
    }

    async fn complete_from_ledger(
        &self,
        mut found: ReadReply,
        user: Option<Id>,
    ) -> Result<Vec<Reading>, Unavailable> {
        loop {
            let is_missing = |index: &usize| found.readings[*index].reading().is_none();
            let missing = Vec::from_iter((0..found.items.len()).filter(is_missing));
            METRICS.cold_reads.inc_by(missing.len() as u64);
            let edge = |&index: &usize| (found.items[index].clone(), user.clone());
            let lookup = Lookup {
                edges: missing.iter().map(edge).collect(),
                tallies: Vec::new(),
                purpose: Purpose::Read,
            };
            let stored = self.cold_items.look_up(lookup).await?;
            if stored.position < found.min_position {
                return Err(Unavailable::Ledger);
            }
            // If the ledger's answer is newer than Redis's, a user might appear in two sets of a group,
            // or in none. So Redis is read again. It has those newer writes too, and whatever it still
            // does not hold has not changed since the lookup.
            if stored.edges.iter().any(|edge| edge.version > found.head) {
                found = self.read_redis(found.items, &user).await?;
            }
            if let Some(readings) = combine(&found, &missing, &stored) {
                return Ok(readings);
            }
        }
    }
}

/// Fills the gaps in Redis's answer from a lookup of the items at `indexes`. `None` if any remain.
fn combine(found: &ReadReply, indexes: &[usize], stored: &LookupResult) -> Option<Vec<Reading>> {
    let mut readings = Vec::from_iter(found.readings.iter().map(|held| held.reading()));
    if stored.position >= found.min_position {
        for (&index, edge) in indexes.iter().zip(&stored.edges) {
            let count = found.readings[index].count().unwrap_or(edge.count);
            let active = edge.active;
            readings[index].get_or_insert(Reading { count, active });
        }
    }
    readings.into_iter().collect()
}
