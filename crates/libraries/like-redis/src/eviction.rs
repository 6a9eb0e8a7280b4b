//! Choosing from and removing resident items, and sweeping the keys of earlier epochs.

use std::time::Duration;

use like_core::{Item, Version};
use redis::{InfoDict, cmd};

use crate::{RedisConnection, StoreError, record::ItemRecord, scripts};

const SWEEP_STEP: usize = 1000;
const EXPIRE_STEP: usize = 5000;

/// The memory of the whole Redis node, from `INFO`: managed services often hide `CONFIG`.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub used: u64,
    /// `maxmemory`, or 0 for none.
    pub limit: u64,
    pub policy: String,
}

impl From<&InfoDict> for Memory {
    fn from(info: &InfoDict) -> Self {
        let number = |name| info.get::<u64>(name).unwrap_or(0);
        Self {
            used: number("used_memory").saturating_sub(number("mem_not_counted_for_evict")),
            limit: number("maxmemory"),
            policy: info.get("maxmemory_policy").unwrap_or_default(),
        }
    }
}

impl Memory {
    /// How much of the limit is used, from 0 to 1.
    pub fn share(&self) -> f64 {
        if self.limit == 0 {
            0.0
        } else {
            self.used as f64 / self.limit as f64
        }
    }

    /// Why this Redis must not be used, if it must not.
    pub fn refusal(&self) -> Option<String> {
        if self.policy.is_empty() {
            let refusal = "this server is unsupported: INFO does not show maxmemory_policy, so it \
                           may drop likes that are not yet in the ledger";
            return Some(refusal.into());
        }
        let is_safe = self.policy == "noeviction" || self.policy.starts_with("volatile-");
        (!is_safe).then(|| {
            format!(
                "maxmemory-policy is {}, so Redis may drop likes that are not yet in the ledger; \
                 set it to noeviction or a volatile-* policy",
                self.policy
            )
        })
    }
}

/// A resident item, as the evictor sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resident {
    pub key: String,
    /// The members that Redis has of its set, or the keys that a tally remembers.
    pub size: i64,
    pub is_tally: bool,
    /// The version of its last write since it was loaded, or 0.
    pub written: Version,
    pub idle: Duration,
}

impl RedisConnection {
    pub async fn memory(&mut self) -> Result<Memory, StoreError> {
        Ok(Memory::from(&self.query(cmd("INFO").arg("memory")).await?))
    }

    pub async fn resident_items(&mut self) -> Result<i64, StoreError> {
        self.query(cmd("HLEN").arg(&self.keys.records)).await
    }

    pub async fn are_resident(&mut self, items: &[Item]) -> Result<Vec<bool>, StoreError> {
        let records = self.records(&self.keys.sets(items)).await?;
        Ok(records.iter().map(Option::is_some).collect())
    }

    async fn records(&mut self, sets: &[String]) -> Result<Vec<Option<Vec<u8>>>, StoreError> {
        (self.query(cmd("HMGET").arg(&self.keys.records).arg(sets))).await
    }

    /// Up to `size` resident items at random, and up to a tenth as many of the large ones.
    pub async fn sample(&mut self, size: usize) -> Result<Vec<Resident>, StoreError> {
        let (mut any, mut large) = (cmd("HRANDFIELD"), cmd("SRANDMEMBER"));
        any.arg(&self.keys.records).arg(size);
        large.arg(&self.keys.large).arg(size / 10);
        let mut sample: Vec<String> = self.query(&any).await?;
        sample.extend(self.query::<Vec<String>>(&large).await?);
        sample.sort_unstable();
        sample.dedup();
        if sample.is_empty() {
            return Ok(Vec::new());
        }
        let records = self.records(&sample).await?;
        let now = self.now().await? / 1000;
        let resident = |(key, bytes): (String, Option<Vec<u8>>)| {
            let record = ItemRecord::read(&bytes?).ok()?;
            Some(Resident {
                key,
                size: record.remembered.unwrap_or(record.count - record.missing),
                is_tally: record.remembered.is_some(),
                written: record.written,
                idle: Duration::from_millis((now - record.used).max(0) as u64),
            })
        };
        let residents = sample.into_iter().zip(records).filter_map(resident);
        Ok(residents.collect())
    }

    /// Makes items cold, except those with a change after the ledger's `position`.
    /// `crowded` records that some of them are in use.
    pub async fn evict(
        &mut self,
        items: &[Resident],
        position: Version,
        crowded: bool,
    ) -> Result<(), StoreError> {
        let sets = items.iter().map(|item| item.key.clone()).collect();
        self.evict_sets(sets, position, crowded).await
    }

    /// The same for items that were not sampled.
    pub async fn evict_items(
        &mut self,
        items: &[&Item],
        position: Version,
    ) -> Result<(), StoreError> {
        let sets = self.keys.sets(items.iter().copied());
        self.evict_sets(sets, position, false).await
    }

    async fn evict_sets(
        &mut self,
        sets: Vec<String>,
        position: Version,
        crowded: bool,
    ) -> Result<(), StoreError> {
        if sets.is_empty() {
            return Ok(());
        }
        (self.run_on(&scripts::EVICT, &sets, (position, crowded))).await
    }

    /// Drops some of the expired keys that tallies remember. Returns true if more may be left.
    pub async fn expire(&mut self) -> Result<bool, StoreError> {
        let mut first = cmd("ZRANGE");
        first.arg(&self.keys.expiring).arg("-inf");
        first.arg(self.now().await? / 1000).arg("BYSCORE");
        first.arg("LIMIT").arg(0).arg(SWEEP_STEP);
        let due: Vec<String> = self.query(&first).await?;
        if due.is_empty() {
            return Ok(false);
        }
        let dropped: usize = self.run_on(&scripts::EXPIRE, &due, EXPIRE_STEP).await?;
        Ok(dropped == EXPIRE_STEP || due.len() == SWEEP_STEP)
    }

    /// Removes the keys of every retired epoch, a few at a time.
    pub async fn sweep(&mut self) -> Result<(), StoreError> {
        let retired = self.keys.retired.clone();
        let epochs: Vec<Version> = self.query(cmd("SMEMBERS").arg(&retired)).await?;
        for epoch in epochs {
            self.sweep_epoch(epoch).await?;
            self.query::<()>(cmd("SREM").arg(&retired).arg(epoch))
                .await?;
        }
        Ok(())
    }

    /// Removes every key of a partition that no longer exists.
    pub async fn remove_partition(&mut self) -> Result<(), StoreError> {
        let epoch = self.state().await?.epoch;
        self.sweep().await?;
        self.sweep_epoch(epoch).await?;
        let keys = [&self.keys.meta, &self.keys.installation];
        self.query(cmd("UNLINK").arg(&keys)).await
    }

    async fn sweep_epoch(&mut self, epoch: Version) -> Result<(), StoreError> {
        let old = self.keys.at(epoch);
        let mut unlink = cmd("UNLINK");
        unlink.arg(&[&old.outbox, &old.safe, &old.blocked, &old.erased]);
        unlink.arg(&[&old.large, &old.item_filter, &old.tombstones, &old.expiring]);
        self.query::<()>(&unlink).await?;
        loop {
            let sets: Vec<Vec<u8>> = self
                .query(cmd("HRANDFIELD").arg(&old.records).arg(SWEEP_STEP))
                .await?;
            if sets.is_empty() {
                return Ok(());
            }
            self.query::<()>(cmd("UNLINK").arg(&sets)).await?;
            self.query::<()>(cmd("HDEL").arg(&old.records).arg(&sets))
                .await?;
        }
    }
}
