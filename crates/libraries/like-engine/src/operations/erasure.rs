//! Blocking users, and removing the last traces of erased users from Redis.

use futures_util::future::try_join_all;
use like_core::{Item, JobType, Version};
use like_events::Id;
use like_ledger::{Job, Ledger};
use like_redis::BlockList;

use super::items::evict;
use crate::{
    engine::Engine, error::EngineError, error::Unavailable, partition::OpenPartition,
    partition::copy_blocked_users,
};

/// How close the outboxes are to dropping some writes.
pub enum TrimProgress {
    WaitingForBroker,
    WaitingForMargin,
    Trimmed,
}

impl Engine {
    /// Blocks or unblocks a job's users: first in the ledger, and then in each partition's copy of
    /// the list. Returns false, and changes nothing, if the job has already left its stage.
    pub async fn set_blocked(
        &self,
        ledger: &Ledger,
        job: &Job,
        blocked: bool,
    ) -> Result<bool, EngineError> {
        let Some(versions) = ledger.jobs.set_blocked(job, blocked).await? else {
            return Ok(false);
        };
        // Unblocking removes a user from both lists, whichever one is given.
        let mut users = BlockList::default();
        let list = match job.job_type {
            JobType::SuspendUsers => &mut users.suspended,
            _ => &mut users.erased,
        };
        list.extend(job.ids.iter().map(Id::as_str));
        let update = async |open: &OpenPartition| {
            let mut connection = open.epoch.store.connection().await?;
            if !connection
                .update_block_list(versions, &users, blocked)
                .await?
            {
                copy_blocked_users(&ledger.jobs, &mut connection).await?;
            }
            Ok(())
        };
        self.in_each_partition(update).await.map(|()| true)
    }

    /// Whether each partition's outbox has dropped the writes through its version in `last_writes`.
    pub async fn trim_progress(
        &self,
        last_writes: &[Version],
    ) -> Result<TrimProgress, EngineError> {
        for partition in &self.partitions {
            let open = partition.open()?;
            let state = open.epoch.store.connection().await?.state().await?;
            let last = last_write(&open, last_writes);
            if state.events < last {
                return Ok(TrimProgress::WaitingForBroker);
            } else if open.epoch.position() < last {
                return Err(Unavailable::Behind.into());
            } else if state.trimmed < last {
                return Ok(TrimProgress::WaitingForMargin);
            }
        }
        Ok(TrimProgress::Trimmed)
    }

    /// Drops the expired keys of tallies and the tombstones through `last_writes`, and evicts
    /// `items`. The items go last, because any read loads them again.
    pub async fn purge(&self, items: &[Item], last_writes: &[Version]) -> Result<(), EngineError> {
        self.in_each_partition(async |open| {
            let mut connection = open.epoch.store.connection().await?;
            let last = last_write(open, last_writes).min(open.epoch.position());
            while connection.expire().await? {}
            connection.advance(last, 0, last).await?;
            Ok(evict(&mut connection, items, last).await?)
        })
        .await
    }

    /// Succeeds only if the work was done in each partition's latest epoch.
    async fn in_each_partition(
        &self,
        work: impl AsyncFn(&OpenPartition) -> Result<(), EngineError>,
    ) -> Result<(), EngineError> {
        let partitions = self.partitions.iter().map(async |partition| {
            let open = partition.open()?;
            work(&open).await?;
            Ok(open.epoch.admit().await?)
        });
        try_join_all(partitions).await.map(drop)
    }
}

/// A partition that was added after the versions were recorded has none of those writes.
fn last_write(open: &OpenPartition, last_writes: &[Version]) -> Version {
    let last = last_writes.get(usize::from(open.epoch.partition));
    last.copied().unwrap_or_default()
}
