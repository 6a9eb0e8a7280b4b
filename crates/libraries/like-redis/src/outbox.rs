//! Reading and trimming the outbox, and announcing which writes are safe to acknowledge.

use std::time::Duration;

use like_core::{Entry, Version};
use redis::{FromRedisValue, Value};

use crate::{RedisConnection, StoreError, scripts, write::outcomes};

/// One batch of the outbox: entries with consecutive versions.
#[derive(Debug)]
pub struct Record {
    pub last: Version,
    pub entries: Vec<Entry>,
}

impl Record {
    pub fn first(&self) -> Version {
        self.last + 1 - self.entries.len() as i64
    }
}

/// How far a relay has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cursors {
    /// The broker has confirmed the log through here.
    pub log: Version,
    /// The broker has answered the events through here.
    pub events: Version,
}

/// Stream entries, each with the version that is its id.
fn versioned<F: FromRedisValue>(entries: Value) -> Result<Vec<(Version, F)>, StoreError> {
    let entry = |value| {
        let (id, fields): (String, F) = redis::from_redis_value(value).ok()?;
        Some((id.strip_suffix("-0")?.parse().ok()?, fields))
    };
    let entries = entries.into_sequence().into_iter().flatten().map(entry);
    (entries.collect::<Option<_>>())
        .ok_or_else(|| StoreError::Corrupt("a stream entry in an unknown format".into()))
}

/// Outbox entries, as write.lua appends them.
pub(crate) fn records(entries: Value) -> Result<Vec<Record>, StoreError> {
    type Fields = (Value, Vec<u8>, Value, Vec<u8>, Value, i64);
    let record = |(last, (_, encoded, _, packed, _, at)): (Version, Fields)| {
        let entries = outcomes::entries(&encoded, &packed, at)?;
        Ok(Record { last, entries })
    };
    versioned(entries)?.into_iter().map(record).collect()
}

impl RedisConnection {
    /// Up to `count` records after a version. Waits up to `wait` for the first.
    pub async fn outbox(
        &mut self,
        after: Version,
        count: usize,
        wait: Duration,
    ) -> Result<Vec<Record>, StoreError> {
        let keys = self.keys.clone();
        records(self.stream(&keys.outbox, after, count, wait).await?)
    }

    /// Waits up to `wait` for the outbox to be announced safe beyond a version.
    pub async fn safe(
        &mut self,
        after: Version,
        wait: Duration,
    ) -> Result<Option<Version>, StoreError> {
        let keys = self.keys.clone();
        let entries = versioned::<Value>(self.stream(&keys.safe, after, 1, wait).await?)?;
        Ok(entries.first().map(|(version, _)| *version))
    }

    async fn stream(
        &mut self,
        key: &str,
        after: Version,
        count: usize,
        wait: Duration,
    ) -> Result<Value, StoreError> {
        let mut read = redis::cmd("XREAD");
        read.arg("COUNT").arg(count);
        if !wait.is_zero() {
            read.arg("BLOCK").arg(wait.as_millis() as u64);
        }
        read.arg("STREAMS").arg(key).arg(after);
        let entries = match self.query(&read).await? {
            Value::Array(mut streams) => match streams.pop() {
                Some(Value::Array(mut stream)) => stream.pop(),
                _ => None,
            },
            Value::Map(mut streams) => streams.pop().map(|(_, entries)| entries),
            _ => None,
        };
        Ok(entries.unwrap_or(Value::Nil))
    }

    /// Records the relay's progress, and tells every instance that the log is safe through it.
    pub async fn announce(
        &mut self,
        cursors: Cursors,
        refused: i64,
        end_degraded: bool,
    ) -> Result<(), StoreError> {
        let arguments = (cursors.log, cursors.events, refused, end_degraded);
        self.run(&scripts::ANNOUNCE, arguments).await
    }

    /// Starts degraded mode, if the instance holds the lease. Returns the version through which
    /// replies are now released.
    pub async fn degrade(&mut self, instance: &str) -> Result<Version, StoreError> {
        self.run(&scripts::DEGRADE, instance).await
    }

    /// Records the ledger's position, and trims the outbox and the tombstones through these versions.
    /// Writes whose events are unanswered stay. A load that is older than a dropped tombstone is stale.
    pub async fn advance(
        &mut self,
        position: Version,
        outbox_through: Version,
        tombstones_through: Version,
    ) -> Result<(), StoreError> {
        let arguments = (position, outbox_through, tombstones_through);
        self.run(&scripts::ADVANCE, arguments).await
    }
}
