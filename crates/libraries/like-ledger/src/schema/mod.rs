//! Creates and migrates the ledger's schema, and registers the configuration in it.

mod failover;
mod inspect;
mod rankings;
mod register;
mod repartition;
#[cfg(test)]
mod tests;

use std::time::Duration;

use like_runtime::{Config, config::ConfigError, installation::InstallationId, telemetry::Alarm};
use sea_orm::ConnectionTrait;
use sqlx::query_scalar;

use crate::{
    Incarnation, LedgerError, Pool, Result, Transaction,
    database::{SCAN, SHORT},
};
pub use inspect::{HiddenTables, Inspection, RemovedAction};

const MIGRATIONS: &[&str] = &[
    include_str!("../../../../../migrations/0001_ledger.sql"),
    include_str!("../../../../../migrations/0002_lists.sql"),
    include_str!("../../../../../migrations/0003_jobs.sql"),
    include_str!("../../../../../migrations/0004_imports.sql"),
    include_str!("../../../../../migrations/0005_failover.sql"),
    include_str!("../../../../../migrations/0006_columns.sql"),
    include_str!("../../../../../migrations/0007_status.sql"),
    include_str!("../../../../../migrations/0008_repeats.sql"),
];
const RETRY: Duration = Duration::from_millis(250);

/// Migrates the ledger, and checks that it matches the configuration.
#[derive(Clone)]
pub struct Schema(pub(crate) Pool);

impl Schema {
    /// Brings the schema up to date, and registers the configuration's actions and sinks.
    /// Any number of processes may do this at once.
    pub async fn prepare(&self, config: &Config) -> Result<Incarnation> {
        let mut tx = self.0.begin("").await?;
        let prepare = async {
            self.migrate(&mut tx, config).await?;
            register::register(&mut tx, config).await?;
            let incarnation = query_scalar("SELECT incarnation()");
            let incarnation = incarnation.fetch_one(tx.sql()).await?;
            tx.commit().await.map(|()| Incarnation(incarnation))
        };
        self.0.within(SCAN, prepare).await
    }

    /// Prepares the ledger once Postgres is up. Fails only if the configuration does not fit it.
    pub async fn prepare_when_up(&self, config: &Config) -> Result<Incarnation, ConfigError> {
        let alarm = Alarm::new("preparing the ledger (database_url)");
        retry(alarm, || self.prepare(config)).await
    }

    /// The installation that this ledger identifies: [`InstallationId::FUTURE`] until it is created.
    pub async fn installation(&self) -> Result<InstallationId> {
        let read = self.0.in_transaction(async |tx| {
            let exists = query_scalar("SELECT to_regclass('migrations') IS NOT NULL");
            let exists: bool = exists.fetch_one(tx.sql()).await?;
            if !exists {
                return Ok(InstallationId::FUTURE);
            }
            let created = query_scalar(include_str!("created_at.sql"));
            Ok(InstallationId(created.fetch_one(tx.sql()).await?))
        });
        self.0.within(SHORT, read).await
    }

    /// Prepares the ledger once Postgres is up, unless `verify` finds that another store does not
    /// belong to the ledger's installation.
    pub async fn verify_and_prepare(
        &self,
        config: &Config,
        verify: impl AsyncFn(InstallationId) -> Result<(), ConfigError>,
    ) -> Result<(InstallationId, Incarnation), ConfigError> {
        let alarm = || Alarm::new("finding the ledger (database_url)");
        let id = retry(alarm(), || self.installation()).await?;
        if id != InstallationId::FUTURE {
            // The ledger may be the store that was configured by mistake, so it is not changed yet.
            verify(id).await?;
            return Ok((id, self.prepare_when_up(config).await?));
        }
        let incarnation = self.prepare_when_up(config).await?;
        let id = retry(alarm(), || self.installation()).await?;
        verify(id).await?;
        Ok((id, incarnation))
    }

    /// Takes the schema's lock for the rest of the transaction, and applies the pending migrations.
    async fn migrate(&self, tx: &mut Transaction, config: &Config) -> Result<()> {
        let schema = &self.0.schema;
        let lock = format!(
            "SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('{schema}'), 0)"
        );
        tx.execute_unprepared(&lock).await?;
        let server = self.describe_server(tx).await?;
        register::check_encoding(config, &server.encoding)?;
        // Look before creating, so that a role without the right to create can start.
        if !server.has_schema {
            let create = format!("CREATE SCHEMA \"{schema}\"");
            tx.execute_unprepared(&create).await?;
        }
        if !server.has_migrations {
            let create = "CREATE TABLE migrations \
                          (number bigint PRIMARY KEY, at timestamptz NOT NULL DEFAULT now())";
            tx.execute_unprepared(create).await?;
        }
        for (number, sql) in (1..).zip(MIGRATIONS).skip(applied_migrations(tx).await?) {
            let step = format!("{sql}; INSERT INTO migrations VALUES ({number})");
            tx.execute_unprepared(&step).await?;
            tracing::info!("applied migration {number} to the schema {schema}");
        }
        Ok(())
    }
}

async fn applied_migrations(tx: &mut Transaction) -> Result<usize> {
    let count = query_scalar::<_, i64>("SELECT count(*) FROM migrations");
    Ok(count.fetch_one(tx.sql()).await? as usize)
}

/// Repeats a call until it succeeds. It gives up only if the configuration does not fit the ledger.
async fn retry<T, F: Future<Output = Result<T>>>(
    mut alarm: Alarm,
    call: impl Fn() -> F,
) -> Result<T, ConfigError> {
    loop {
        match call().await {
            Ok(value) => {
                alarm.clear();
                return Ok(value);
            }
            Err(LedgerError::Config(error)) => return Err(error),
            Err(error) => alarm.raise(error),
        }
        tokio::time::sleep(RETRY).await;
    }
}
