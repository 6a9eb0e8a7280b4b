//! Reading a partition's resident sets, so that they can be compared with the ledger.

use std::time::Duration;

use foldhash::HashMap;
use like_core::{Item, Op, Version};
use like_redis::{Comparison, Listed, RedisConnection};

use crate::{
    engine::Engine,
    epoch::is_lost,
    error::EngineError,
    outbox::{self, Follower},
};

const RECORDS_PER_READ: usize = 32;
const LEDGER_LIMIT: Duration = Duration::from_secs(3);

/// For each user who wrote to an item, whether the last write left the toggle on.
pub type ToggleWrites = HashMap<String, bool>;

/// The resident sets of one epoch of one partition.
pub struct ResidentSets {
    pub epoch: Version,
    connection: RedisConnection,
}

impl Engine {
    pub async fn resident_sets(&self, partition: u16) -> Result<ResidentSets, EngineError> {
        let open = self.open_partition(partition.into())?;
        open.epoch.admit().await?;
        let (epoch, connection) = (open.epoch.id, open.epoch.store.connection().await?);
        Ok(ResidentSets { epoch, connection })
    }

    /// If the ledger has lost writes that the outbox no longer holds, returns the sets that Redis
    /// still has, and the version after which the outbox starts.
    pub async fn lost_sets(
        &self,
        partition: u16,
    ) -> Result<Option<(ResidentSets, Version)>, EngineError> {
        let store = self.resources.topology.find(partition).await?;
        let state = store.connection().await?.state().await?;
        let rows = self.ledger.partitions.all(LEDGER_LIMIT).await?;
        let row = rows.get(usize::from(partition));
        if !row.is_some_and(|row| is_lost(&state, row)) {
            return Ok(None);
        }
        let (epoch, connection) = (state.epoch, store.at(state.epoch).connection().await?);
        Ok(Some((ResidentSets { epoch, connection }, state.trimmed)))
    }
}

impl ResidentSets {
    /// Lists about `size` items, and returns the next cursor. A scan starts and ends at 0.
    pub async fn scan(
        &mut self,
        from: u64,
        size: usize,
    ) -> Result<(Vec<Listed>, u64), EngineError> {
        Ok(self.connection.scan(from, size).await?)
    }

    /// Looks for the given users in each item's set, all at one instant.
    pub async fn compare(
        &mut self,
        sets: &[(&Item, Vec<&str>)],
    ) -> Result<Comparison, EngineError> {
        Ok(self.connection.compare(sets).await?)
    }

    /// Makes every instance drop its read cache of this partition.
    pub async fn clear_read_caches(&mut self) -> Result<(), EngineError> {
        Ok(self.connection.note_repair().await?)
    }

    /// The writes to each item after `position` and through `head`, if the outbox still has all.
    pub async fn writes_between<'a>(
        &mut self,
        items: impl Iterator<Item = &'a Item>,
        mut position: Version,
        head: Version,
    ) -> Result<Option<HashMap<&'a Item, ToggleWrites>>, EngineError> {
        let mut writes = HashMap::from_iter(items.map(|item| (item, ToggleWrites::default())));
        let (mut outbox, connection) = (
            Follower::after(position, RECORDS_PER_READ),
            &mut self.connection,
        );
        while let Some(records) = outbox.next_until(connection, head).await? {
            for (version, entry) in outbox::entries(&records).take_while(|(at, _)| *at <= head) {
                if version > position + 1 {
                    return Ok(None);
                }
                position = version;
                if let Some(writes) = writes.get_mut(&entry.write.item) {
                    writes.insert(entry.write.user_text().into(), entry.write.op == Op::On);
                }
            }
        }
        Ok((position >= head).then_some(writes))
    }
}
