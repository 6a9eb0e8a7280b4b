//! Bringing items back from the ledger: many to a call, or a large one in chunks.

use std::time::Duration;

use like_core::{Item, Version};

use crate::{Session, StoreError, scripts, sets::TOGGLE};

/// A load that has brought nothing for this long is taken for dead.
const TURN: Duration = Duration::from_secs(3);
const STAGED_FOR: Duration = Duration::from_secs(10);

/// An item as the ledger has it.
pub struct Contents<'a> {
    pub item: &'a Item,
    /// Without it, a cold item stays cold.
    pub count: Option<i64>,
    pub is_tally: bool,
    /// Any of the members of a set, or the expiry and then the key of all that a tally remembers.
    pub lines: &'a [&'a str],
}

/// The turn to load one large item.
pub struct Loader {
    set: String,
    key: String,
}

pub enum Turn {
    Resident,
    Ours(Loader),
    /// Another instance is loading the item.
    Theirs,
}

/// The keys of a large tally so far, under another name.
pub struct Staging {
    key: String,
    size: i64,
}

impl Session {
    /// Installs items that were read from the ledger at `position`, or adds to their partial sets.
    /// Each has at most [`Self::MAX_BATCH`] members or keys. Returns how many members the last set
    /// that it has added to still misses.
    pub async fn load(
        &mut self,
        position: Version,
        sets: &[Contents<'_>],
    ) -> Result<Option<i64>, StoreError> {
        let keys = &self.keys;
        let mut call = scripts::LOAD.call(5 + sets.len());
        call.arg(&keys.meta).arg(&keys.items).arg(&keys.large);
        call.arg(&keys.expiring).arg(&keys.removals);
        self.add_sets(&mut call, sets.iter().map(|set| set.item));
        let mut plan = Vec::with_capacity(13 * sets.len());
        for set in sets {
            plan.extend((set.lines.len() as u32).to_le_bytes());
            plan.extend((set.count.unwrap_or(-1) as f64).to_le_bytes());
            plan.push(if set.is_tally { 0 } else { TOGGLE as u8 });
        }
        call.arg(keys.epoch).arg(position).arg(plan);
        for set in sets {
            call.arg(set.lines);
        }
        self.run(&scripts::LOAD, &call).await
    }

    /// Asks for the turn to load a large item.
    pub async fn begin_load(&mut self, item: &Item, position: Version) -> Result<Turn, StoreError> {
        let loader = Loader {
            set: self.keys.set(item, &mut String::new()).into(),
            key: self.keys.loader(item),
        };
        let mut call = scripts::BEGIN_LOAD.call(4);
        call.arg(&self.keys.meta).arg(&self.keys.items);
        call.arg(&loader.set).arg(&loader.key);
        call.arg(self.keys.epoch)
            .arg(position)
            .arg(TURN.as_millis() as u64);
        Ok(match self.run(&scripts::BEGIN_LOAD, &call).await? {
            0 => Turn::Resident,
            1 => Turn::Ours(loader),
            _ => Turn::Theirs,
        })
    }

    pub async fn keep_turn(&mut self, loader: &Loader) -> Result<(), StoreError> {
        self.query(
            redis::cmd("PEXPIRE")
                .arg(&loader.key)
                .arg(TURN.as_millis() as u64),
        )
        .await
    }

    pub async fn end_load(&mut self, loader: Loader) -> Result<(), StoreError> {
        self.query(redis::cmd("UNLINK").arg(loader.key)).await
    }

    /// `random` keeps it apart from any other.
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
        chunk
            .cmd("PEXPIRE")
            .arg(&staging.key)
            .arg(STAGED_FOR.as_millis() as u64);
        let replies: Vec<redis::Value> = chunk
            .ignore_errors()
            .query_async(self.connection().await?)
            .await?;
        let replies = redis::Value::Array(replies).extract_error()?;
        let (added, _): (i64, i64) =
            redis::from_redis_value(replies).map_err(redis::RedisError::from)?;
        staging.size += added;
        Ok(())
    }

    /// Makes the staged keys the tally's, given that the ledger had exactly those at `position`.
    pub async fn finish_load(
        &mut self,
        loader: &Loader,
        staging: &Staging,
        total: i64,
        position: Version,
    ) -> Result<(), StoreError> {
        let keys = &self.keys;
        let mut call = scripts::FINISH_LOAD.call(6);
        call.arg(&keys.meta).arg(&keys.items).arg(&keys.large);
        call.arg(&loader.set).arg(&staging.key).arg(&keys.expiring);
        call.arg(keys.epoch)
            .arg(position)
            .arg(staging.size)
            .arg(total);
        self.run(&scripts::FINISH_LOAD, &call).await
    }

    /// Drops whatever is still staged.
    pub async fn unstage(&mut self, staging: Staging) -> Result<(), StoreError> {
        self.query(redis::cmd("UNLINK").arg(staging.key)).await
    }
}
