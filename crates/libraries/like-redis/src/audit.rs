//! Listing resident items, holding them against the ledger, and making wrong ones cold.

use std::time::Duration;

use like_core::{Item, Version};
use redis::cmd;

use crate::{Session, StoreError, scripts, sets::ItemRecord};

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
    /// The size of the set itself.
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

fn fields(bytes: &[u8]) -> Result<ItemRecord, StoreError> {
    ItemRecord::read(bytes)
        .ok_or_else(|| StoreError::Corrupt("an item record of the wrong size".into()))
}

impl Session {
    /// About `size` resident items, and the cursor of the next ones. A scan starts and ends at 0,
    /// and finds every item that is resident all through it.
    pub async fn scan(
        &mut self,
        cursor: u64,
        size: usize,
    ) -> Result<(Vec<Listed>, u64), StoreError> {
        let mut scan = cmd("HSCAN");
        scan.arg(&self.keys.items).arg(cursor);
        let (next, records): (u64, Vec<(String, Vec<u8>)>) =
            self.query(scan.arg("COUNT").arg(size)).await?;
        let listed = |(key, bytes): (String, Vec<u8>)| {
            let stranger = || StoreError::Corrupt(format!("a record for a stranger's key {key:?}"));
            let ItemRecord { count, written, .. } = fields(&bytes)?;
            Ok::<_, StoreError>(Listed {
                item: self.keys.item(&key).ok_or_else(stranger)?,
                counted: count > 0 || written > 0,
            })
        };
        let listed: Result<_, _> = records.into_iter().map(listed).collect();
        Ok((listed?, next))
    }

    /// Looks for the given users in each item's set.
    pub async fn compare(&mut self, sets: &[(&Item, Vec<&str>)]) -> Result<Comparison, StoreError> {
        let mut call = scripts::COMPARE.call(2 + sets.len());
        call.arg(&self.keys.meta).arg(&self.keys.items);
        self.add_sets(&mut call, sets.iter().map(|(item, _)| *item));
        let mut sizes = Vec::with_capacity(4 * sets.len());
        for (_, users) in sets {
            sizes.extend((users.len() as u32).to_le_bytes());
        }
        call.arg(self.keys.epoch).arg(sizes);
        for (_, users) in sets {
            call.arg(users);
        }
        type Set = (Option<Vec<u8>>, i64, Vec<String>);
        let (head, evicted, sets): (_, _, Vec<redis::Value>) =
            self.run(&scripts::COMPARE, &call).await?;
        let compared = |set| {
            let (bytes, size, lacks): Set =
                redis::from_redis_value(set).map_err(redis::RedisError::from)?;
            let record = bytes.as_deref().map(fields).transpose()?;
            Ok::<_, StoreError>(record.map(|ItemRecord { count, written, .. }| Compared {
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

    /// Holds back writes to these items until they are made cold, or for `hold` and until the ledger
    /// has their last change. Returns the version of that.
    pub async fn condemn(
        &mut self,
        items: &[&Item],
        hold: Duration,
    ) -> Result<Version, StoreError> {
        let mut call = scripts::CONDEMN.call(2 + items.len());
        call.arg(&self.keys.meta).arg(&self.keys.items);
        self.add_sets(&mut call, items.iter().copied());
        call.arg(self.keys.epoch).arg(hold.as_millis() as u64);
        self.run(&scripts::CONDEMN, &call).await
    }

    /// Makes items cold, except those with a change after the ledger's `position`.
    pub async fn make_cold(
        &mut self,
        items: &[&Item],
        position: Version,
    ) -> Result<(), StoreError> {
        let set = |item: &&Item| self.keys.set(item, &mut String::new()).into();
        self.evict_sets(items.iter().map(set).collect(), position, false)
            .await
    }

    /// Makes every instance forget what it has learned from the sets.
    pub async fn note_mended(&mut self) -> Result<(), StoreError> {
        let mut call = scripts::MENDED.call(2);
        call.arg(&self.keys.meta)
            .arg(&self.keys.roster)
            .arg(self.keys.epoch);
        self.run(&scripts::MENDED, &call).await
    }
}
