//! Listing resident items, comparing them with the ledger, and invalidating wrong ones.

use std::time::Duration;

use like_core::{Item, Version};
use redis::{RedisError, Value, cmd};

use crate::{
    RedisConnection, StoreError,
    record::ItemRecord,
    scripts::{self, NO_ARGUMENTS, msgpack},
};

/// Resident sets at one head of their partition.
#[derive(Debug)]
pub struct Comparison {
    pub head: Version,
    /// No item with a change after this has been made cold.
    pub evicted: Version,
    /// In the order asked; `None` if the item is cold.
    pub sets: Vec<Option<Compared>>,
}

#[derive(Clone, Debug, Default)]
pub struct Compared {
    /// The count that reads are answered with.
    pub count: i64,
    /// The size of the set with its missing members, a tally's total, or -1 if the key is no set.
    pub size: i64,
    /// The version of its last write since it was loaded, or 0.
    pub written: Version,
    /// Those of the given users that are not in it.
    pub lacks: Vec<String>,
}

/// A resident item, as a scan finds it.
#[derive(Debug)]
pub struct Listed {
    pub item: Item,
    /// It has members, or has changed since it was loaded.
    pub counted: bool,
}

impl RedisConnection {
    /// About `size` resident items, and the cursor of the next ones. A scan starts and ends at 0,
    /// and finds every item that is resident for its whole length.
    pub async fn scan(
        &mut self,
        cursor: u64,
        size: usize,
    ) -> Result<(Vec<Listed>, u64), StoreError> {
        let mut scan = cmd("HSCAN");
        scan.arg(&self.keys.records).arg(cursor);
        let (next, records): (u64, Vec<(String, Vec<u8>)>) =
            self.query(scan.arg("COUNT").arg(size)).await?;
        let listed = |(key, bytes): (String, Vec<u8>)| {
            let unknown = || StoreError::Corrupt(format!("a record for the unknown key {key:?}"));
            let ItemRecord { count, written, .. } = ItemRecord::read(&bytes)?;
            Ok::<_, StoreError>(Listed {
                item: self.keys.item(&key).ok_or_else(unknown)?,
                counted: count > 0 || written > 0,
            })
        };
        let listed: Result<_, _> = records.into_iter().map(listed).collect();
        Ok((listed?, next))
    }

    /// Looks for the given users in each item's set.
    pub async fn compare(&mut self, sets: &[(&Item, Vec<&str>)]) -> Result<Comparison, StoreError> {
        let keys = self.keys.sets(sets.iter().map(|(item, _)| *item));
        let users = msgpack(&Vec::from_iter(sets.iter().map(|(_, users)| users)));
        let (head, evicted, sets): (_, _, Vec<Value>) =
            self.run_on(&scripts::COMPARE, &keys, users).await?;
        let compared = |set| {
            let fields: Option<_> = redis::from_redis_value(set).map_err(RedisError::from)?;
            Ok::<_, StoreError>(fields.map(|(count, written, size, lacks)| Compared {
                count,
                size,
                written,
                lacks,
            }))
        };
        Ok(Comparison {
            head,
            evicted,
            sets: sets.into_iter().map(compared).collect::<Result<_, _>>()?,
        })
    }

    /// Stops the writes to these items, and returns the version of the last one. Writes resume when
    /// the items are evicted, or when `hold` has passed and the ledger has that version.
    pub async fn invalidate(
        &mut self,
        items: &[&Item],
        hold: Duration,
    ) -> Result<Version, StoreError> {
        let (sets, hold) = (self.keys.sets(items.iter().copied()), hold.as_millis());
        self.run_on(&scripts::INVALIDATE, &sets, hold).await
    }

    /// Tells every instance that sets were repaired, so that it drops its read cache.
    pub async fn note_repair(&mut self) -> Result<(), StoreError> {
        self.run(&scripts::NOTE_REPAIR, NO_ARGUMENTS).await
    }
}
