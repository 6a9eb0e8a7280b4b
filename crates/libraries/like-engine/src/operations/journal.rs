//! What Redis keeps so that jobs survive a Postgres failover: the journal of the jobs that recently
//! started or ended, which is in the first partition, and each partition's blocked users.

use like_core::JobState;
use like_ledger::{JobRecord, NewerBlockedUsers};
use like_redis::{RedisConnection, StoreError};

use crate::{engine::Engine, error::EngineError, error::Unavailable, partition::Closed};

impl Engine {
    pub async fn record_job(&self, record: &JobRecord) -> Result<(), EngineError> {
        let (id, json) = (record.id.to_string(), serde_json::json!(record).to_string());
        let ended = record.state != JobState::Running;
        let mut connection = self.recovery_connection(0).await?;
        Ok(connection.record_job(&id, &json, ended).await?)
    }

    pub async fn job_records(&self) -> Result<Vec<JobRecord>, EngineError> {
        let records = self.recovery_connection(0).await?.job_records().await?;
        let records = records.iter().map(|json| serde_json::from_str(json));
        let records = records.collect::<Result<_, _>>();
        Ok(records.map_err(|why| StoreError::Corrupt(format!("a bad job record: {why}")))?)
    }

    /// The ids in the journal of ended jobs, or in that of started jobs.
    pub async fn recorded_jobs(&self, ended: bool) -> Result<Vec<String>, EngineError> {
        Ok(self
            .recovery_connection(0)
            .await?
            .recorded_jobs(ended)
            .await?)
    }

    pub async fn forget_jobs(&self, ids: &[String], ended: bool) -> Result<(), EngineError> {
        let mut connection = self.recovery_connection(0).await?;
        Ok(connection.forget_jobs(ids, ended).await?)
    }

    /// The newest list of blocked users in any partition, if it is newer than `version`.
    pub async fn blocked_users_after(
        &self,
        version: i64,
    ) -> Result<Option<NewerBlockedUsers>, EngineError> {
        let mut newest: Option<NewerBlockedUsers> = None;
        for partition in 0..self.partitions.len() {
            let known = newest.as_ref().map_or(version, |list| list.version);
            let mut connection = self.recovery_connection(partition).await?;
            if let Some((version, users, erased)) = connection.block_list_newer_than(known).await? {
                newest = Some(NewerBlockedUsers {
                    version,
                    users,
                    erased,
                });
            }
        }
        Ok(newest)
    }

    /// This also works between two epochs, because the new epoch waits for the jobs' recovery.
    async fn recovery_connection(&self, partition: usize) -> Result<RedisConnection, EngineError> {
        let store = match self.partitions[partition].phase() {
            Ok(open) => open.epoch.store.clone(),
            Err(Closed {
                why: Unavailable::Lost | Unavailable::Opening,
                store: Some(store),
                ..
            }) => store.at(store.connection().await?.state().await?.epoch),
            Err(closed) => return Err(closed.why.into()),
        };
        Ok(store.connection().await?)
    }
}
