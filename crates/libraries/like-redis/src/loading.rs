//! Loading items from the ledger into Redis: many in one call, or a large one in chunks.

use like_core::{Item, Version};
use redis::{RedisError, Value, cmd};
use serde::Serialize;

use crate::{
    RedisConnection, StoreError,
    scripts::{
        self,
        constants::{LOAD_ACQUIRED, LOAD_BUSY, LOAD_NOT_NEEDED},
    },
};

/// The lock of a load that makes no progress for this long expires.
const LOCK_MS: u64 = 3000;
const STAGED_MS: u64 = 10_000;

/// An item as the ledger has it.
#[derive(Serialize)]
pub struct Contents<'a> {
    #[serde(skip)]
    pub item: &'a Item,
    /// Without it, a cold item stays cold.
    pub count: Option<i64>,
    pub is_tally: bool,
    /// Some members of a toggle's set. For a tally, all that it remembers: an expiry, then its key.
    pub lines: &'a [&'a str],
}

/// The lock for loading one large item.
pub struct LoadLock {
    set: String,
    key: String,
}

pub enum LoadAttempt {
    Resident,
    Locked(LoadLock),
    /// Another instance is loading the item.
    Busy,
}

/// A temporary set that collects the keys of a large tally.
pub struct Staging {
    key: String,
    size: i64,
}

impl RedisConnection {
    /// Installs items that were read from the ledger at `position`, or adds to their partial sets.
    /// Each has at most [`Self::MAX_BATCH`] members or keys. Returns how many members the last set
    /// that it has added to still misses.
    pub async fn load(
        &mut self,
        position: Version,
        sets: &[Contents<'_>],
    ) -> Result<Option<i64>, StoreError> {
        let keys = self.keys.sets(sets.iter().map(|set| set.item));
        let arguments = (position, scripts::msgpack(&sets));
        self.run_on(&scripts::LOAD, &keys, arguments).await
    }

    /// Tries to take the lock for loading a large item.
    pub async fn begin_load(
        &mut self,
        item: &Item,
        position: Version,
    ) -> Result<LoadAttempt, StoreError> {
        let keys = [self.keys.set(item), self.keys.load_lock(item)];
        let answer = self.run_on(&scripts::BEGIN_LOAD, &keys, (position, LOCK_MS));
        match (answer.await?, keys) {
            (LOAD_NOT_NEEDED, _) => Ok(LoadAttempt::Resident),
            (LOAD_ACQUIRED, [set, key]) => Ok(LoadAttempt::Locked(LoadLock { set, key })),
            (LOAD_BUSY, _) => Ok(LoadAttempt::Busy),
            _ => Err(StoreError::Corrupt("an unknown state of a load".into())),
        }
    }

    pub async fn renew_load_lock(&mut self, lock: &LoadLock) -> Result<(), StoreError> {
        self.query(cmd("PEXPIRE").arg(&lock.key).arg(LOCK_MS)).await
    }

    pub async fn end_load(&mut self, lock: LoadLock) -> Result<(), StoreError> {
        self.query(cmd("UNLINK").arg(lock.key)).await
    }

    /// Names a new temporary set. `random` makes the name unique.
    pub fn staging(&self, random: u128) -> Staging {
        Staging {
            key: self.keys.staging(random),
            size: 0,
        }
    }

    /// Adds a chunk of lines. After [`StoreError::OutOfMemory`] the same chunk may be sent again.
    pub async fn stage(&mut self, staging: &mut Staging, lines: &[&str]) -> Result<(), StoreError> {
        let mut chunk = redis::pipe();
        chunk.cmd("ZADD").arg(&staging.key).arg(lines);
        chunk.cmd("PEXPIRE").arg(&staging.key).arg(STAGED_MS);
        let replies = chunk.ignore_errors().query_async(self.checked().await?);
        let replies = Value::Array(replies.await?).extract_error()?;
        let (added, _): (i64, i64) = redis::from_redis_value(replies).map_err(RedisError::from)?;
        staging.size += added;
        Ok(())
    }

    /// Makes the staged keys the tally's, given that the ledger had exactly those at `position`.
    pub async fn finish_load(
        &mut self,
        lock: &LoadLock,
        staging: &Staging,
        total: i64,
        position: Version,
    ) -> Result<(), StoreError> {
        let keys = [lock.set.clone(), staging.key.clone()];
        let arguments = (position, staging.size, total);
        self.run_on(&scripts::FINISH_LOAD, &keys, arguments).await
    }

    /// Drops whatever is still staged.
    pub async fn unstage(&mut self, staging: Staging) -> Result<(), StoreError> {
        self.query(cmd("UNLINK").arg(staging.key)).await
    }
}
