//! Evicting particular items from Redis, for imports and repairs.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use futures_util::future::{join_all, try_join_all};
use like_core::{Item, Version};
use like_redis::{RedisConnection, StoreError};

use crate::{
    engine::Engine, epoch::Urgency, error::EngineError, error::Unavailable,
    partition::OpenPartition, residency,
};

/// How long an invalidation waits for the ledger to get the items' last writes.
const LEDGER_LIMIT: Duration = Duration::from_secs(5);
/// How long writes to the items stay paused if an invalidation is interrupted.
const PAUSE_LIMIT: Duration = Duration::from_secs(8);
const EVICTIONS_PER_CALL: usize = 500;

/// The items that belong to one partition.
type Share = (Arc<OpenPartition>, Vec<Item>);

impl Engine {
    /// The smallest `maxmemory` of any partition's Redis, if any has one.
    pub fn memory_limit(&self) -> Result<Option<u64>, Unavailable> {
        let limits = (0..self.partitions.len())
            .map(|id| Ok(self.open_partition(id)?.residency.pressure.lock().limit));
        let limits = limits.collect::<Result<Vec<_>, Unavailable>>()?;
        Ok(limits.into_iter().filter(|limit| *limit > 0).min())
    }

    /// Whether a set of `count` users, with ids of this average length, is too large to keep whole.
    pub fn is_too_large(
        &self,
        item: &Item,
        count: i64,
        id_length: usize,
    ) -> Result<bool, Unavailable> {
        let id_length = id_length.max(residency::usual_length(self.config.user_ids));
        let open = self.open_partition(self.partition_of(item))?;
        let pressure = open.residency.pressure.lock();
        Ok(pressure.is_too_large(count, id_length))
    }

    /// Those of the items that are not in Redis.
    pub async fn cold_among(&self, items: Vec<Item>) -> Result<Vec<Item>, EngineError> {
        let mut cold = Vec::new();
        for (open, items) in self.by_partition(items)? {
            let resident = open
                .epoch
                .store
                .connection()
                .await?
                .are_resident(&items)
                .await?;
            let items = items.into_iter().zip(resident);
            cold.extend(items.filter_map(|(item, resident)| (!resident).then_some(item)));
        }
        Ok(cold)
    }

    /// Waits until the ledger has the writes so far, and evicts the items not written since.
    pub async fn evict_once_applied(&self, items: Vec<Item>) -> Result<(), EngineError> {
        async fn evict_share((open, items): Share) -> Result<(), EngineError> {
            let head = open.reader.last_write(&[]).await?;
            open.epoch
                .wait_for_ledger(head, Duration::MAX, Urgency::Urgent)
                .await?;
            Ok(evict(&mut open.epoch.store.connection().await?, &items, head).await?)
        }
        let shares = self.by_partition(items)?.into_iter();
        join_all(shares.map(evict_share))
            .await
            .into_iter()
            .collect()
    }

    /// Discards what Redis and the read caches hold of these items, even while they are written.
    /// Returns false if the ledger does not get their last writes in time.
    pub async fn invalidate(&self, items: &[&Item]) -> Result<bool, EngineError> {
        let invalidate = async |(open, items): Share| {
            open.epoch.admit().await?;
            let items = Vec::from_iter(&items);
            let mut connection = open.epoch.store.connection().await?;
            let last_write = connection.invalidate(&items, PAUSE_LIMIT).await?;
            let applied =
                (open.epoch).wait_for_ledger(last_write, LEDGER_LIMIT, Urgency::Background);
            if applied.await.is_err() {
                return Ok(false);
            }
            // Those writes carried the wrong count to the ledger, and the next load would trust it.
            self.ledger.audit.recount(&items).await?;
            connection
                .evict_items(&items, open.epoch.position())
                .await?;
            connection.note_repair().await?;
            Ok::<_, EngineError>(true)
        };
        let shares = self.by_partition(items.iter().copied().cloned().collect())?;
        let invalidated = try_join_all(shares.into_iter().map(invalidate)).await?;
        Ok(!invalidated.contains(&false))
    }

    fn by_partition(&self, items: Vec<Item>) -> Result<Vec<Share>, Unavailable> {
        let mut shares: HashMap<usize, Vec<Item>> = HashMap::default();
        for item in items {
            let partition = self.partition_of(&item);
            shares.entry(partition).or_default().push(item);
        }
        let share = |(partition, items)| Ok((self.open_partition(partition)?, items));
        shares.into_iter().map(share).collect()
    }
}

/// Evicts the items that have no write after `position`.
pub(super) async fn evict(
    connection: &mut RedisConnection,
    items: &[Item],
    position: Version,
) -> Result<(), StoreError> {
    for items in items.chunks(EVICTIONS_PER_CALL) {
        connection
            .evict_items(&Vec::from_iter(items), position)
            .await?;
    }
    Ok(())
}
