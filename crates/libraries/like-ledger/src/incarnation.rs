//! Noticing that Postgres may have gone back in time.

use std::time::Duration;

use like_runtime::{Config, config::ConfigError};
use sqlx::{query_as, query_scalar};

use crate::{Ledger, LedgerError, database::PROMPT};

const POLL: Duration = Duration::from_millis(500);

/// One life of the ledger on one running server. Within it, no commit is ever lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incarnation(pub i64);

impl Ledger {
    /// Prepares the ledger again in each new incarnation, which may lack the latest migrations,
    /// actions and sinks. Returns only if the configuration does not fit it.
    pub async fn stay_prepared(&self, config: &Config, mut prepared: Incarnation) -> ConfigError {
        loop {
            tokio::time::sleep(POLL).await;
            if self.has_changed_since(prepared).await.unwrap_or(false) {
                match self.prepare_when_up(config).await {
                    Ok(incarnation) => prepared = incarnation,
                    Err(error) => return error,
                }
            }
        }
    }

    /// A ledger that is being restored from a dump is left alone. Its keys are created last.
    async fn has_changed_since(&self, prepared: Incarnation) -> Result<bool, LedgerError> {
        let is_migrated = "SELECT to_regproc('incarnation') IS NOT NULL FROM partitions, pg_index \
                           WHERE indrelid = 'partitions'::regclass LIMIT 1";
        let read = self.alone(async |to| {
            match query_scalar(is_migrated).fetch_optional(&mut *to).await? {
                Some(true) => {
                    let differs = query_scalar("SELECT incarnation() <> $1").bind(prepared.0);
                    differs.fetch_one(to).await
                }
                Some(false) => Ok(true),
                None => Ok(false),
            }
        });
        self.database.within(PROMPT, read).await
    }

    /// Returns once a standby that is within the margin has every commit so far: at once if Postgres
    /// knows of no standby. False if the ledger may have gone back meanwhile.
    pub async fn outlast_margin(&self, margin: Duration) -> Result<bool, LedgerError> {
        let read = "SELECT incarnation(), EXISTS (SELECT FROM pg_stat_replication) \
                    OR EXISTS (SELECT FROM pg_replication_slots WHERE slot_type = 'physical')";
        let read = self.alone(async |to| query_as(read).fetch_one(to).await);
        let (incarnation, has_standby) = read.await?;
        if has_standby {
            tokio::time::sleep(margin).await;
        }
        Ok(!self.has_changed_since(Incarnation(incarnation)).await?)
    }
}
