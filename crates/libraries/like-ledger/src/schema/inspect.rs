//! Compares the ledger with a configuration, without changing the ledger.

use std::fmt;

use like_core::ActionName;
use like_events::IdType;
use like_runtime::{Config, config::ConfigError};
use sea_orm::{EntityTrait, FromQueryResult};
use sqlx::{query, query_as};

use super::register::{PARTITIONS, check_encoding, check_setting, pinned_settings};
use super::{MIGRATIONS, Schema, applied_migrations};
use crate::{Owner, Result, SinkSpec, Transaction, entities::setting, values::by_name};

#[derive(FromQueryResult)]
pub(super) struct Server {
    version: String,
    pub encoding: String,
    writable: bool,
    may_create: bool,
    pub has_schema: bool,
    pub has_migrations: bool,
}

#[derive(Debug, Default)]
pub struct Inspection {
    pub server_version: String,
    /// False on a standby.
    pub writable: bool,
    /// The role may create the schema or, if that exists, tables in it.
    pub may_create: bool,
    pub pending_migrations: usize,
    /// Set if the configured number of partitions differs from the ledger's.
    pub other_partitions: Option<ConfigError>,
    /// The other settings that would misread stored data, or that the database cannot serve.
    pub conflicts: Vec<ConfigError>,
    pub removed_actions: Vec<RemovedAction>,
    /// Each sink's action, target, key column and stored owner.
    sinks: Vec<(i32, String, String, Option<bool>)>,
}

impl Inspection {
    pub fn owner(&self, spec: &SinkSpec) -> Owner {
        let with_key = |key: &str| {
            let mut sinks = self.sinks.iter();
            sinks.find(|row| (row.0, &row.1, &*row.2) == (spec.action.number(), &spec.target, key))
        };
        let sink = with_key(spec.key_column()).or(with_key(""));
        Owner::from_stored(sink.and_then(|row| row.3))
    }
}

/// An action that is no longer in the configuration, and whose data the ledger still holds.
#[derive(Clone, Debug)]
pub struct RemovedAction {
    pub name: ActionName,
    pub ids: IdType,
    pub is_tally: bool,
}

impl fmt::Display for RemovedAction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        write!(
            f,
            "the ledger holds data of {name}, which is not in the configuration and so is not \
             served. Configure it again, or copy the data to another action with \
             `likectl export {name}` and `likectl import`"
        )
    }
}

/// A role whose search path has the ledger's schema before another schema.
#[derive(Debug, FromQueryResult)]
pub struct HiddenTables {
    pub role: String,
    /// The application's tables that have the same name as one of the ledger's.
    pub tables: Vec<String>,
}

impl Schema {
    pub(super) async fn describe_server(&self, tx: &mut Transaction) -> Result<Server> {
        let server = query(include_str!("server.sql")).bind(&*self.0.schema);
        by_name(server.fetch_one(tx.sql()).await?)
    }

    /// This also works on a ledger that does not exist yet or has pending migrations.
    pub async fn inspect(&self, config: &Config) -> Result<Inspection> {
        let inspect = self.0.in_transaction(async |tx| {
            let server = self.describe_server(tx).await?;
            let mut inspection = Inspection {
                server_version: server.version,
                writable: server.writable,
                may_create: server.may_create,
                pending_migrations: MIGRATIONS.len(),
                conflicts: Vec::from_iter(check_encoding(config, &server.encoding).err()),
                ..Default::default()
            };
            if !server.has_migrations {
                return Ok(inspection);
            }
            let applied = applied_migrations(tx).await?;
            inspection.pending_migrations = MIGRATIONS.len().saturating_sub(applied);
            let sinks = query_as(include_str!("sink_owners.sql"));
            inspection.sinks = sinks.fetch_all(tx.sql()).await?;
            inspection.removed_actions = removed_actions(tx, config).await?;
            let configured = pinned_settings(config);
            for stored in setting::Entity::find().all(tx).await? {
                let value = configured.get(&stored.name);
                let conflict = value.and_then(|value| check_setting(&stored, value).err());
                match stored.name.as_str() {
                    PARTITIONS => inspection.other_partitions = conflict,
                    _ => inspection.conflicts.extend(conflict),
                }
            }
            Ok(inspection)
        });
        inspect.await
    }

    pub async fn removed_actions(&self, config: &Config) -> Result<Vec<RemovedAction>> {
        let read = async |tx: &mut Transaction| removed_actions(tx, config).await;
        self.0.in_transaction(read).await
    }

    /// The tables that the ledger's schema hides, or will hide, from an application that uses our role.
    pub async fn hidden_tables(&self) -> Result<Option<HiddenTables>> {
        let lines = MIGRATIONS.iter().flat_map(|migration| migration.lines());
        let created = lines.filter_map(|line| {
            let rest = (line.strip_prefix("CREATE TABLE ")).or(line.strip_prefix("CREATE VIEW "));
            rest?.split([' ', '(']).next()
        });
        let names: Vec<&str> = created.chain(["migrations"]).collect();
        let find = query(include_str!("hidden_tables.sql")).bind(&*self.0.schema);
        // It runs without the ledger's settings, in order to see the role's own search path.
        let mut found = self.0.database.run("", find.bind(names)).await?;
        found.pop().map(by_name).transpose()
    }
}

async fn removed_actions(tx: &mut Transaction, config: &Config) -> Result<Vec<RemovedAction>> {
    let configured: Vec<i32> = config.actions().map(|one| one.name.number()).collect();
    let read = query_as(include_str!("removed_actions.sql")).bind(configured);
    let rows: Vec<(String, String, bool)> = read.fetch_all(tx.sql()).await?;
    let action = |(name, ids, is_tally): (String, String, bool)| {
        Some(RemovedAction {
            name: ActionName::parse(&name)?,
            ids: like_core::of_word(&ids).unwrap_or(IdType::Text),
            is_tally,
        })
    };
    Ok(rows.into_iter().filter_map(action).collect())
}
