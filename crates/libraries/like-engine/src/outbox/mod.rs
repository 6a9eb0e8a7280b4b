//! A partition's outbox is the Redis stream of its accepted writes, in version order. This module
//! reads it, tracks how much of it is safe to acknowledge, and decides how much of it to keep.

mod margin;

use std::time::Duration;

use like_core::{Entry, Version};
use like_redis::{Record, RedisConnection, StoreError};
use tokio::sync::watch;

pub use margin::{LedgerPoll, Margin};

/// Each entry of these records, with its version.
pub fn entries(records: &[Record]) -> impl Iterator<Item = (Version, &Entry)> {
    (records.iter()).flat_map(|record| (record.first()..).zip(&record.entries))
}

/// A cursor that reads the outbox in order.
pub struct Follower {
    /// The last version read.
    pub position: Version,
    pub records_per_read: usize,
    /// The last read reached the end of the outbox.
    pub has_caught_up: bool,
}

impl Follower {
    pub fn after(position: Version, records_per_read: usize) -> Self {
        Self {
            position,
            records_per_read,
            has_caught_up: false,
        }
    }

    /// Reads the next records, and waits up to `wait` if there are none. If the outbox has been
    /// trimmed past the cursor, they start after a gap.
    pub async fn next(
        &mut self,
        connection: &mut RedisConnection,
        wait: Duration,
    ) -> Result<Vec<Record>, StoreError> {
        let (after, limit) = (self.position, self.records_per_read);
        let records = connection.outbox(after, limit, wait).await?;
        self.has_caught_up = records.len() < limit;
        self.position = records.last().map_or(after, |record| record.last);
        Ok(records)
    }

    /// The same without waiting. `None` once the cursor has reached `end` or the end of the outbox.
    pub async fn next_until(
        &mut self,
        connection: &mut RedisConnection,
        end: Version,
    ) -> Result<Option<Vec<Record>>, StoreError> {
        if self.has_caught_up || self.position >= end {
            return Ok(None);
        }
        let records = self.next(connection, Duration::ZERO).await?;
        Ok(Some(records).filter(|records| !records.is_empty()))
    }
}

/// The version through which writes may be acknowledged. The relay raises it when the broker confirms.
#[derive(Clone)]
pub struct SafeVersion(watch::Sender<Version>);

impl SafeVersion {
    pub fn new(version: Version) -> Self {
        Self(watch::Sender::new(version))
    }

    pub fn raise(&self, version: Version) {
        let raise = |safe: &mut Version| version > std::mem::replace(safe, version.max(*safe));
        self.0.send_if_modified(raise);
    }

    pub async fn wait_for(&self, version: Version) {
        let _ = self.0.subscribe().wait_for(|safe| *safe >= version).await;
    }
}
