//! The blocked users, whose writes are refused. Each partition keeps a copy of the list in Redis.

use like_core::JobType;
use sea_orm::prelude::*;
use sqlx::{query, query_as};

use super::{Job, JobStore};
use crate::{Members, Result, entities::blocked_user, values::texts};

pub struct BlockedUsers {
    pub version: i64,
    /// Those who are being erased.
    pub erased: Members,
    pub suspended: Members,
}

impl JobStore {
    pub async fn blocked_users(&self) -> Result<BlockedUsers> {
        let read = query(include_str!("blocked_users.sql"));
        let (version, erased, suspended) = self.0.fetch_one(read).await?;
        Ok(BlockedUsers {
            version,
            erased: Members(erased),
            suspended: Members(suspended),
        })
    }

    /// Blocks or unblocks a job's users. Returns the list's version before and after, or `None` if
    /// another runner has already taken the job past this stage.
    pub async fn set_blocked(&self, job: &Job, blocked: bool) -> Result<Option<(i64, i64)>> {
        let change = self.0.in_durable_transaction(async |tx| {
            if !job.lock_if_current(tx).await? {
                return Ok(None);
            }
            let versions = query_as(include_str!("next_blocked_version.sql"));
            let versions = versions.fetch_one(tx.sql()).await?;
            if blocked {
                let block = query(include_str!("block.sql")).bind(texts(&job.ids));
                let block = block.bind(job.job_type == JobType::EraseUsers);
                block.execute(tx.sql()).await?;
            } else {
                let users = Vec::from_iter(job.ids.iter().map(ToString::to_string));
                let users = blocked_user::Column::UserId.eq_any(users);
                let unblock = blocked_user::Entity::delete_many().filter(users);
                unblock.exec(tx).await?;
            }
            Ok(Some(versions))
        });
        change.await
    }
}
