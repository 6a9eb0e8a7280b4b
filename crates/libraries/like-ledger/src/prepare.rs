//! Migrations, and the record of the settings that stored data depends on.

use std::{collections::BTreeMap, time::Duration};

use like_core::{ActionName, Version};
use like_runtime::{Config, config::ConfigError, installation::InstallationId, telemetry::Alarm};
use sea_orm::{
    ActiveModelTrait, ConnectionTrait, DatabaseTransaction, DbBackend, EntityTrait,
    IntoActiveModel, Statement, TryGetable,
};
use sqlx::{PgConnection, query_scalar};

use crate::{
    Incarnation, Ledger, LedgerError, Partition, actions,
    database::{PROMPT, SCAN},
    encoding,
    entities::{action, setting},
    rankings, sinks,
};

pub(crate) const MIGRATIONS: &[&str] = &[
    include_str!("../../../../migrations/0001_ledger.sql"),
    include_str!("../../../../migrations/0002_lists.sql"),
    include_str!("../../../../migrations/0003_jobs.sql"),
    include_str!("../../../../migrations/0004_imports.sql"),
    include_str!("../../../../migrations/0005_failover.sql"),
    include_str!("../../../../migrations/0006_columns.sql"),
    include_str!("../../../../migrations/0007_status.sql"),
    include_str!("../../../../migrations/0008_repeats.sql"),
];
pub(crate) const PARTITIONS: &str = "partitions";
const RETRY: Duration = Duration::from_millis(250);

impl Ledger {
    /// Brings the schema up to date, and registers the configuration's actions and sinks.
    /// Any number of processes may do this at once.
    pub async fn prepare(&self, config: &Config) -> Result<Incarnation, LedgerError> {
        let transaction = self.database.within(PROMPT, self.begin_orm()).await?;
        let prepare = async {
            self.migrate(&transaction).await?;
            register(&transaction, config).await?;
            let incarnation = number(&transaction, "SELECT incarnation()").await?;
            transaction.commit().await?;
            Ok(Incarnation(incarnation))
        };
        self.database.within(SCAN, prepare).await
    }

    /// Prepares the ledger once Postgres is up. Fails only if the configuration does not fit it.
    pub async fn prepare_when_up(&self, config: &Config) -> Result<Incarnation, ConfigError> {
        let mut alarm = Alarm::new("preparing the ledger (database_url)");
        let incarnation = loop {
            match self.prepare(config).await {
                Ok(incarnation) => break incarnation,
                Err(LedgerError::Config(error)) => return Err(error),
                Err(error) => alarm.raise(error),
            }
            tokio::time::sleep(RETRY).await;
        };
        alarm.clear();
        Ok(incarnation)
    }

    /// The installation that this ledger identifies: [`InstallationId::FUTURE`] until it is created.
    pub async fn installation(&self) -> Result<InstallationId, LedgerError> {
        let read = self.alone(async |connection: &mut PgConnection| {
            let exists = query_scalar("SELECT to_regclass('migrations') IS NOT NULL");
            let exists: bool = exists.fetch_one(&mut *connection).await?;
            if !exists {
                return Ok(InstallationId::FUTURE);
            }
            let created =
                "SELECT (extract(epoch FROM at) * 1000000)::bigint FROM migrations WHERE number = 1";
            Ok(InstallationId(query_scalar(created).fetch_one(connection).await?))
        });
        self.database.within(PROMPT, read).await
    }

    /// A partition's epoch, unless Postgres is away or the ledger lacks the partition.
    pub async fn epoch_of(&self, partition: u16) -> Option<Version> {
        let rows = self.partitions(PROMPT).await.ok()?;
        Some(rows.get(usize::from(partition))?.epoch)
    }

    /// Prepares the ledger once Postgres is up, unless `verify` finds that another store does not
    /// belong to its installation.
    pub async fn verify_and_prepare(
        &self,
        config: &Config,
        verify: impl AsyncFn(InstallationId) -> Result<(), ConfigError>,
    ) -> Result<(InstallationId, Incarnation), ConfigError> {
        let id = self.installation_when_up().await;
        if id != InstallationId::FUTURE {
            // The ledger may be the store that is named by mistake, so it is not changed yet.
            verify(id).await?;
            return Ok((id, self.prepare_when_up(config).await?));
        }
        let incarnation = self.prepare_when_up(config).await?;
        let id = self.installation_when_up().await;
        verify(id).await?;
        Ok((id, incarnation))
    }

    async fn installation_when_up(&self) -> InstallationId {
        let mut alarm = Alarm::new("finding the ledger (database_url)");
        loop {
            match self.installation().await {
                Ok(id) => {
                    alarm.clear();
                    return id;
                }
                Err(error) => alarm.raise(error),
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Takes the schema's lock for the rest of the transaction, and applies what is missing.
    pub(crate) async fn migrate(
        &self,
        transaction: &DatabaseTransaction,
    ) -> Result<(), LedgerError> {
        let schema = &self.schema;
        let lock = format!(
            "SET LOCAL statement_timeout = 0; SELECT pg_advisory_xact_lock(hashtext('{schema}'), 0)"
        );
        transaction.execute_unprepared(&lock).await?;
        // Look before creating, so that a role without the right to create can start. The catalogs
        // are read as tables: a cached lookup could predate the lock.
        let exists = |catalog: &str| format!("SELECT count(*) FROM {catalog} = '{schema}'");
        if number(transaction, &exists("pg_namespace WHERE nspname")).await? == 0 {
            transaction
                .execute_unprepared(&format!("CREATE SCHEMA \"{schema}\""))
                .await?;
        }
        let table = "pg_tables WHERE tablename = 'migrations' AND schemaname";
        if number(transaction, &exists(table)).await? == 0 {
            let create = "CREATE TABLE migrations \
                          (number bigint PRIMARY KEY, at timestamptz NOT NULL DEFAULT now())";
            transaction.execute_unprepared(create).await?;
        }
        let done = number(transaction, "SELECT count(*) FROM migrations").await?;
        for (number, sql) in (1..).zip(MIGRATIONS).skip(done as usize) {
            let step = format!("{sql}; INSERT INTO migrations VALUES ({number})");
            transaction.execute_unprepared(&step).await?;
            tracing::info!("applied migration {number} to the schema {schema}");
        }
        Ok(())
    }
}

async fn number(transaction: &DatabaseTransaction, query: &str) -> Result<i64, LedgerError> {
    scalar(transaction, query).await
}

async fn scalar<T: TryGetable>(
    transaction: &DatabaseTransaction,
    query: &str,
) -> Result<T, LedgerError> {
    let row = transaction
        .query_one_raw(Statement::from_string(DbBackend::Postgres, query))
        .await?;
    Ok(row
        .ok_or(LedgerError::Corrupt("no row for a query of one value"))?
        .try_get_by_index(0)?)
}

pub(crate) async fn register(
    transaction: &DatabaseTransaction,
    config: &Config,
) -> Result<(), LedgerError> {
    let encoding: String = scalar(transaction, "SELECT current_setting('server_encoding')").await?;
    encoding::check(config, &encoding)?;
    for (name, value) in pinned(config) {
        if pin(transaction, &name, &value).await? && name == PARTITIONS {
            for id in 0..config.partitions {
                Partition::new(id)
                    .into_active_model()
                    .insert(transaction)
                    .await?;
            }
        }
    }
    for action in config.actions() {
        let row = action::Model {
            id: action.name.number(),
            name: action.name.to_string(),
        };
        match action::Entity::find_by_id(row.id).one(transaction).await? {
            None => drop(row.into_active_model().insert(transaction).await?),
            Some(known) if known == row => {}
            Some(other) => {
                let problem = format!("has the same hash as {}; choose another name", other.name);
                return Err(ConfigError::new(setting_of(&action.name), problem).into());
            }
        }
    }
    actions::describe(transaction, config).await?;
    rankings::turn_on(transaction, config).await?;
    sinks::register(transaction, config).await
}

fn setting_of(action: &ActionName) -> String {
    format!("kinds.{}.actions.{}", action.kind(), action.action())
}

/// The settings that stored data depends on, by name.
pub(crate) fn pinned(config: &Config) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::from([
        (PARTITIONS.into(), config.partitions.to_string()),
        ("user_ids".into(), config.user_ids.name().into()),
    ]);
    for action in config.actions() {
        let ids = format!("kinds.{}.ids", action.name.kind());
        settings.insert(ids, action.ids.name().into());
        let action_type = format!("{}.type", setting_of(&action.name));
        settings.insert(action_type, action.action_type.name().into());
    }
    settings
}

/// Records a setting the first time, and refuses another value after that. True if it was new.
async fn pin(
    transaction: &DatabaseTransaction,
    name: &str,
    value: &str,
) -> Result<bool, LedgerError> {
    let Some(stored) = setting::Entity::find_by_id(name).one(transaction).await? else {
        let row = setting::Model {
            name: name.into(),
            value: value.into(),
        };
        row.into_active_model().insert(transaction).await?;
        return Ok(true);
    };
    if stored.value == value {
        return Ok(false);
    }
    Err(refusal(name, value, &stored.value).into())
}

/// Why a setting cannot have a value other than the stored one, and the steps to take.
pub(crate) fn refusal(name: &str, value: &str, stored: &str) -> ConfigError {
    let steps = match name {
        PARTITIONS => {
            "To change it: go back to the old value, stop writes, run `likectl status --wait`, stop \
             every like-api, set the new value, and run `likectl migrate`."
        }
        "user_ids" => "Go back to the old value, or use a new namespace for the new ids.",
        _ => "Go back to the old value, or give the new kind or action a new name.",
    };
    let problem = format!("is {value}, but the ledger was written with {stored}. {steps}");
    ConfigError::new(name, problem)
}
