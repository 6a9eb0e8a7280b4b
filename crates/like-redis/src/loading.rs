//! Making cold items resident: small ones many to a call, large ones in chunks under another key.

use std::time::Duration;

use like_log::{Item, Version};

use crate::{Session, StoreError, scripts, sets::TOGGLE};

/// A load that has brought no chunk for this long is taken for dead.
const TURN: Duration = Duration::from_secs(3);
const STAGED_FOR: Duration = Duration::from_secs(10);

/// An item as the ledger has it.
pub struct Contents<'a> {
    pub item: &'a Item,
    /// Only a tally has one.
    pub total: Option<i64>,
    /// The members of a set, or the expiry and then the key of each thing that a tally remembers.
    pub lines: Vec<&'a str>,
}

/// A large load in progress.
pub struct Staging {
    set: String,
    loader: String,
    staged: String,
    /// Set before the first chunk, if the item is a tally.
    pub total: Option<i64>,
    /// The members or keys so far.
    size: i64,
}

pub enum Turn {
    Resident,
    Ours(Staging),
    /// Another instance is loading the item.
    Theirs,
}

impl Session {
    /// Installs sets that were read from the ledger at `position`, each of at most
    /// [`Self::MAX_BATCH`] members or keys.
    pub async fn load(
        &mut self,
        position: Version,
        sets: &[Contents<'_>],
    ) -> Result<(), StoreError> {
        let mut call = scripts::LOAD.call(4 + sets.len());
        call.arg(&self.keys.meta)
            .arg(&self.keys.items)
            .arg(&self.keys.large)
            .arg(&self.keys.expiring);
        self.add_sets(&mut call, sets.iter().map(|set| set.item));
        let mut plan = Vec::with_capacity(12 * sets.len());
        for set in sets {
            plan.extend((set.lines.len() as u32).to_le_bytes());
            plan.extend((set.total.unwrap_or(TOGGLE) as f64).to_le_bytes());
        }
        call.arg(self.keys.epoch).arg(position).arg(plan);
        for set in sets {
            call.arg(&set.lines);
        }
        self.run(&scripts::LOAD, &call).await
    }

    /// Asks for the turn to load a large item. `random` keeps this load apart from any other.
    pub async fn begin_load(
        &mut self,
        item: &Item,
        position: Version,
        random: u128,
    ) -> Result<Turn, StoreError> {
        let staging = Staging {
            set: self.keys.set(item, &mut String::new()).into(),
            loader: self.keys.loader(item),
            staged: self.keys.staging(random),
            total: None,
            size: 0,
        };
        let mut call = scripts::BEGIN_LOAD.call(4);
        call.arg(&self.keys.meta)
            .arg(&self.keys.items)
            .arg(&staging.set)
            .arg(&staging.loader);
        call.arg(self.keys.epoch)
            .arg(position)
            .arg(TURN.as_millis() as u64);
        Ok(match self.run(&scripts::BEGIN_LOAD, &call).await? {
            0 => Turn::Resident,
            1 => Turn::Ours(staging),
            _ => Turn::Theirs,
        })
    }

    /// Adds a chunk of lines. After [`StoreError::OutOfMemory`] the same chunk may be sent again.
    pub async fn stage(&mut self, staging: &mut Staging, lines: &[&str]) -> Result<(), StoreError> {
        let mut chunk = redis::pipe();
        let add = if staging.total.is_some() {
            "ZADD"
        } else {
            "SADD"
        };
        chunk.cmd(add).arg(&staging.staged).arg(lines);
        chunk
            .cmd("PEXPIRE")
            .arg(&staging.staged)
            .arg(STAGED_FOR.as_millis() as u64);
        chunk
            .cmd("PEXPIRE")
            .arg(&staging.loader)
            .arg(TURN.as_millis() as u64);
        let replies: Vec<redis::Value> = chunk
            .ignore_errors()
            .query_async(&mut self.connection)
            .await?;
        let replies = redis::Value::Array(replies).extract_error()?;
        let (added, _, _): (i64, i64, i64) =
            redis::from_redis_value(replies).map_err(redis::RedisError::from)?;
        staging.size += added;
        Ok(())
    }

    /// Makes the staged set the item's, given that the ledger had exactly it at `position`.
    pub async fn finish_load(
        &mut self,
        staging: &Staging,
        position: Version,
    ) -> Result<(), StoreError> {
        let mut call = scripts::FINISH_LOAD.call(6);
        call.arg(&self.keys.meta)
            .arg(&self.keys.items)
            .arg(&self.keys.large);
        call.arg(&staging.set)
            .arg(&staging.staged)
            .arg(&self.keys.expiring);
        call.arg(self.keys.epoch).arg(position).arg(staging.size);
        call.arg(staging.total.unwrap_or(TOGGLE));
        self.run(&scripts::FINISH_LOAD, &call).await
    }

    /// Gives up the turn, and drops whatever is still staged.
    pub async fn end_load(&mut self, staging: Staging) -> Result<(), StoreError> {
        self.query(redis::cmd("UNLINK").arg(staging.staged).arg(staging.loader))
            .await
    }
}
