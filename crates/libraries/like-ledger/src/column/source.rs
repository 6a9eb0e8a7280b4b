//! Finds a configured column in its database, and refuses one that is not safe to use.

use std::collections::{BTreeMap, HashMap};

use like_core::ActionName;
use like_events::IdType;
use like_runtime::{
    Config,
    config::{Column, ConfigError},
};
use sea_orm::FromQueryResult;
use secrecy::ExposeSecret;
use sqlx::{AssertSqlSafe, query, query_as, query_scalar, raw_sql};

use super::{APPLICATION_PATH, CountColumn, SqlType, quote};
use crate::{
    Database, LedgerError, Result, Transaction,
    database::{SCAN, SHORT},
    values::by_name,
};

/// A configured column, with the connections to its database.
#[derive(Clone)]
pub struct ColumnSource {
    database: Database,
    settings: Column,
    ids: IdType,
    /// The other actions' columns that have the same names, and so may be this one.
    same_named: Vec<ColumnSource>,
}

/// A table as the catalog describes it.
#[derive(FromQueryResult)]
struct Table {
    name: String,
    identity: String,
    is_view: bool,
    /// The commands for which row security may hide rows.
    filtered: Vec<String>,
    /// Each column's name, type and the type's schema.
    #[sea_orm(skip)]
    columns: Vec<(String, String, String)>,
}

impl ColumnSource {
    /// Every action's column. Those in one database share a pool of this size.
    pub fn all(
        config: &Config,
        connections: u32,
    ) -> Result<BTreeMap<ActionName, Self>, ConfigError> {
        let mut databases: HashMap<String, Database> = HashMap::new();
        let mut sources = BTreeMap::new();
        for action in config.actions() {
            let Some(column) = &action.column else {
                continue;
            };
            let url = column.database_url_or_default(config)?;
            let setting = format!("{}.database_url", column.setting);
            let database = Database::new(config, &setting, &url, connections)?;
            let database = databases
                .entry(url.expose_secret().into())
                .or_insert(database);
            let source = Self {
                database: database.clone(),
                settings: column.clone(),
                ids: action.ids,
                same_named: Vec::new(),
            };
            sources.insert(action.name.clone(), source);
        }
        let all = sources.clone();
        for (action, source) in &mut sources {
            for (_, other) in all.iter().filter(|(name, _)| *name != action) {
                if other.settings.has_names_of(&source.settings) {
                    source.same_named.push(other.clone());
                }
            }
        }
        Ok(sources)
    }

    /// Finds the column. It fails if row security hides rows, if a type does not fit, or if
    /// another action has the same column.
    pub async fn find(&self) -> Result<CountColumn> {
        let column = self.find_unchecked().await?;
        for other in &self.same_named {
            // A column that cannot be found is not written either, and its own sink says why.
            let found = other.find_unchecked().await;
            if found.is_ok_and(|found| found.table_identity == column.table_identity) {
                return Err(LedgerError::Column(format!(
                    "{}: is the same column as {}, so neither is written",
                    self.settings.setting, other.settings.setting
                )));
            }
        }
        Ok(column)
    }

    /// Whether any row has a count other than zero or NULL.
    pub async fn holds_counts(&self) -> Result<bool> {
        let CountColumn { table, count, .. } = self.find().await?;
        let any = format!("SELECT EXISTS (SELECT FROM {table} WHERE {count} <> 0)");
        let read = async {
            let settings = format!("{APPLICATION_PATH}; SET LOCAL statement_timeout = 0");
            let mut tx = self.database.begin(&settings).await?;
            let any = query_scalar(AssertSqlSafe(any));
            let any = any.fetch_one(tx.sql()).await?;
            // The scan has locked the table against policy changes, so these policies applied to it.
            let table = self.describe(&mut tx).await?;
            tx.commit().await?;
            self.column_in(table).map(|_| any)
        };
        self.database.within(SCAN, read).await
    }

    async fn find_unchecked(&self) -> Result<CountColumn> {
        let describe = async |tx: &mut Transaction| self.describe(tx).await;
        let describe = self.database.in_transaction(APPLICATION_PATH, describe);
        self.column_in(self.database.within(SHORT, describe).await?)
    }

    fn quoted_table(&self) -> String {
        match self.settings.table.split_once('.') {
            Some((schema, table)) => format!("{}.{}", quote(schema), quote(table)),
            None => quote(&self.settings.table),
        }
    }

    async fn describe(&self, tx: &mut Transaction) -> Result<Option<Table>> {
        let find = query(include_str!("table.sql")).bind(self.quoted_table());
        let Some(row) = find.fetch_optional(tx.sql()).await? else {
            return Ok(None);
        };
        let mut table: Table = by_name(row)?;
        let name = &table.name;
        if table.is_view {
            // Postgres refuses this query if row security applies to a table beneath the view.
            let probe = format!("SET LOCAL row_security = off; SELECT FROM {name} LIMIT 0");
            raw_sql(AssertSqlSafe(probe)).execute(tx.sql()).await?;
        }
        let columns = query_as(include_str!("types.sql")).bind(name);
        table.columns = columns.fetch_all(tx.sql()).await?;
        Ok(Some(table))
    }

    fn column_in(&self, table: Option<Table>) -> Result<CountColumn> {
        let settings = &self.settings;
        let unfit = |field: &str, problem: String| {
            LedgerError::Column(format!("{}.{field}: {problem}", settings.setting))
        };
        let Some(table) = table else {
            let name = self.quoted_table();
            let problem = format!("there is no table {name} (letter case counts)");
            return Err(unfit("table", problem));
        };
        let name = &table.name;
        if !table.filtered.is_empty() {
            let problem = format!(
                "row security may hide rows of {name} from this role's {}. Run CREATE POLICY \
                 like_counts ON {name} TO the role USING (true), and exempt the role from any \
                 restrictive policy; or give it BYPASSRLS",
                table.filtered.join(" and ")
            );
            return Err(unfit("table", problem));
        }
        let type_of = |field: &str, column: &str| {
            let found = table.columns.iter().find(|(known, ..)| known == column);
            let (_, name, schema) = found.cloned().ok_or_else(|| {
                let problem = format!("has no column {} (letter case counts)", quote(column));
                unfit(field, format!("{name} {problem}"))
            })?;
            Ok::<_, LedgerError>(SqlType { name, schema })
        };
        let key_type = type_of("key", &settings.key)?;
        let id_type = match (key_type.name.as_str(), self.ids) {
            ("int2" | "int4" | "int8" | "numeric", IdType::Int) => "bigint".into(),
            ("uuid", IdType::Uuid) => "uuid".into(),
            ("text" | "varchar", _) => "text".into(),
            ("bpchar", _) => "bpchar".into(),
            ("citext", _) => format!("{}.citext", key_type.schema),
            (other, ids) => {
                let ids = ids.name();
                let problem = format!("a column of type {other} cannot hold ids = \"{ids}\"");
                return Err(unfit("key", problem));
            }
        };
        match type_of("count", &settings.count)?.name.as_str() {
            "int2" | "int4" | "int8" | "numeric" | "float8" => {}
            other => {
                let problem = format!("a column of type {other} cannot hold a count");
                return Err(unfit("count", problem));
            }
        }
        Ok(CountColumn {
            database: self.database.clone(),
            ids: self.ids,
            table: table.name,
            table_identity: table.identity,
            key: quote(&settings.key),
            count: quote(&settings.count),
            id_type,
            key_type,
        })
    }
}
