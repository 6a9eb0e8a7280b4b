//! How the ledger stands to a configuration, found out without changing it.

use like_runtime::{Config, config::ConfigError};
use sqlx::{PgConnection, query_as, query_scalar};

use crate::{
    Ledger, LedgerError, RemovedAction, SinkSpec, encoding,
    prepare::{MIGRATIONS, PARTITIONS, pinned, refusal},
    removed,
};

#[derive(Debug, Default)]
pub struct Inspection {
    pub server_version: String,
    /// False on a standby.
    pub writable: bool,
    /// The role may create the schema or, if that exists, tables in it.
    pub may_create: bool,
    pub pending_migrations: usize,
    /// The refusal of a number of partitions other than the ledger's.
    pub other_partitions: Option<ConfigError>,
    /// The other settings that would misread stored data, or that the database cannot serve.
    pub conflicts: Vec<ConfigError>,
    pub removed_actions: Vec<RemovedAction>,
    /// Whose each sink is, by action, target and key.
    owners: Vec<(i32, String, String, Option<bool>)>,
}

impl Inspection {
    /// Whether the sink is ours, if that has been decided.
    pub fn is_ours(&self, spec: &SinkSpec) -> Option<bool> {
        let with_key = |key: &str| {
            let mut owners = self.owners.iter();
            owners.find(|row| (row.0, &row.1, &*row.2) == (spec.action.number(), &spec.target, key))
        };
        with_key(spec.key_column()).or(with_key(""))?.3
    }
}

impl Ledger {
    pub async fn inspect(&self, config: &Config) -> Result<Inspection, LedgerError> {
        let read = async |connection: &mut PgConnection| {
            let server = query_as(include_str!("inspect.sql")).bind(&*self.schema);
            let (server_version, encoding, writable, may_create, migrated): (
                _,
                String,
                _,
                _,
                bool,
            ) = server.fetch_one(&mut *connection).await?;
            let mut inspection = Inspection {
                server_version,
                writable,
                may_create,
                pending_migrations: MIGRATIONS.len(),
                conflicts: Vec::from_iter(encoding::check(config, &encoding).err()),
                ..Default::default()
            };
            if !migrated {
                return Ok(inspection);
            }
            let done = query_scalar("SELECT count(*) FROM migrations");
            let done: i64 = done.fetch_one(&mut *connection).await?;
            inspection.pending_migrations = MIGRATIONS.len().saturating_sub(done as usize);
            // The key is read in a way that also works before its migration.
            let owners = query_as(
                "SELECT action, target, coalesce(to_jsonb(sinks) ->> 'key_column', ''), ours FROM sinks",
            );
            inspection.owners = owners.fetch_all(&mut *connection).await?;
            inspection.removed_actions = removed::read(connection, config).await?;
            let stored = query_as("SELECT name, value FROM settings");
            let stored: Vec<(String, String)> = stored.fetch_all(connection).await?;
            let wanted = pinned(config);
            for (name, stored) in stored {
                let Some(value) = wanted.get(&name).filter(|value| **value != stored) else {
                    continue;
                };
                let refusal = refusal(&name, value, &stored);
                match name.as_str() {
                    PARTITIONS => inspection.other_partitions = Some(refusal),
                    _ => inspection.conflicts.push(refusal),
                }
            }
            Ok(inspection)
        };
        self.database.alone(&self.settings, read).await
    }
}
