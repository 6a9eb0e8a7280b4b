//! The records of jobs that have recently started or ended. The ledger recovers from them what a
//! Postgres failover has lost. They are kept in the first partition, and outlast its epochs.

use redis::cmd;

use crate::{RedisConnection, StoreError, scripts};

impl RedisConnection {
    fn journal(&self, ended: bool) -> &str {
        match ended {
            true => &self.keys.jobs_ended,
            false => &self.keys.jobs_started,
        }
    }

    pub async fn record_job(
        &mut self,
        id: &str,
        record: &str,
        ended: bool,
    ) -> Result<(), StoreError> {
        self.run(&scripts::RECORD_JOB, (id, record, ended)).await
    }

    /// Every record. A job that ends meanwhile may have two.
    pub async fn job_records(&mut self) -> Result<Vec<String>, StoreError> {
        let mut records = Vec::new();
        for ended in [false, true] {
            let read = cmd("HVALS").arg(self.journal(ended)).to_owned();
            records.extend(self.query::<Vec<String>>(&read).await?);
        }
        Ok(records)
    }

    /// The ids of the jobs whose start, or whose end, is recorded.
    pub async fn recorded_jobs(&mut self, ended: bool) -> Result<Vec<String>, StoreError> {
        let read = cmd("HKEYS").arg(self.journal(ended)).to_owned();
        self.query(&read).await
    }

    pub async fn forget_jobs(&mut self, ids: &[String], ended: bool) -> Result<(), StoreError> {
        let delete = cmd("HDEL").arg(self.journal(ended)).arg(ids).to_owned();
        self.query(&delete).await
    }
}
