//! Notices that Postgres may have gone back in time, after a failover or a restore.

use std::time::Duration;

use like_runtime::{Config, config::ConfigError};
use sqlx::{query, query_scalar};

use super::Schema;
use crate::{Incarnation, Result, database::SHORT};

const POLL: Duration = Duration::from_millis(500);

impl Schema {
    /// Prepares the ledger again in each new incarnation, which may lack the latest migrations,
    /// actions and sinks. Returns only if the configuration does not fit the ledger.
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

    /// A ledger that is still being restored from a dump counts as unchanged, and so is left alone.
    async fn has_changed_since(&self, prepared: Incarnation) -> Result<bool> {
        let read = self.0.in_transaction(async |tx| {
            let has_function = query_scalar(include_str!("has_incarnation.sql"));
            let differs = query_scalar("SELECT incarnation() <> $1").bind(prepared.0);
            Ok(match has_function.fetch_optional(tx.sql()).await? {
                Some(true) => differs.fetch_one(tx.sql()).await?,
                Some(false) => true,
                None => false,
            })
        });
        self.0.within(SHORT, read).await
    }

    /// Waits until a standby that lags by at most `margin` has every commit so far. It returns at once
    /// if Postgres knows of no standby. False means that the ledger may have gone back meanwhile.
    pub async fn wait_for_standbys(&self, margin: Duration) -> Result<bool> {
        let read = query(include_str!("has_standby.sql"));
        let (incarnation, has_standby) = self.0.fetch_one(read).await?;
        if has_standby {
            tokio::time::sleep(margin).await;
        }
        Ok(!self.has_changed_since(Incarnation(incarnation)).await?)
    }
}
