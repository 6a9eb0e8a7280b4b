//! Noticing that Postgres may have gone back in time.

use std::time::Duration;

use like_runtime::{Config, config::ConfigError};
use sqlx::query_scalar;

use crate::{Ledger, LedgerError, database::PROMPT};

const POLL: Duration = Duration::from_millis(500);
const UNDEFINED_FUNCTION: &str = "42883";

/// One life of the ledger on one running server. Within it, no commit is ever lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incarnation(pub i64);

impl Ledger {
    /// Prepares the ledger again in each new incarnation, which may lack the latest migrations,
    /// actions and sinks. Returns only if the configuration does not fit it.
    pub async fn stay_prepared(&self, config: &Config, mut prepared: Incarnation) -> ConfigError {
        loop {
            tokio::time::sleep(POLL).await;
            let is_another = match self.incarnation().await {
                // A ledger with no tables or no partitions is left to whoever is restoring it.
                Ok(found) => found.is_some_and(|found| found != prepared),
                Err(error) => error.code().as_deref() == Some(UNDEFINED_FUNCTION),
            };
            if is_another {
                match self.prepare_when_up(config).await {
                    Ok(incarnation) => prepared = incarnation,
                    Err(error) => return error,
                }
            }
        }
    }

    async fn incarnation(&self) -> Result<Option<Incarnation>, LedgerError> {
        let read = query_scalar("SELECT incarnation() FROM partitions LIMIT 1");
        let read = self.alone(async |to| read.fetch_optional(to).await);
        Ok(self.database.within(PROMPT, read).await?.map(Incarnation))
    }
}
