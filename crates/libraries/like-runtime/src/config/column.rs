use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{Config, ConfigError, postgres_url::PostgresUrl, secret};

/// A count column in one of the business's own tables. Names are exact, with no quotes.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// `table` or `schema.table`.
    pub table: String,
    pub key: String,
    pub count: String,
    /// Whether rows that differ from the ledger are found and corrected in the background.
    #[serde(default = "on")]
    pub sweep: bool,
    database_url: Option<SecretString>,
    database_url_file: Option<PathBuf>,
    /// The name of this column's setting, for messages.
    #[serde(skip)]
    pub setting: String,
}

fn on() -> bool {
    true
}

impl Column {
    /// The table's database, if it is not the ledger's.
    pub fn database_url(&self) -> Result<Option<SecretString>, ConfigError> {
        let setting = format!("{}.database_url", self.setting);
        secret::optional(&setting, &self.database_url, &self.database_url_file)
    }

    /// The table's database, which is the ledger's unless the column names another.
    pub fn database_url_or_default(&self, config: &Config) -> Result<SecretString, ConfigError> {
        self.database_url()?
            .map_or_else(|| config.database_url(), Ok)
    }

    /// Names the column in a way that stays the same when the host or password changes.
    pub fn target(&self) -> Result<String, ConfigError> {
        let column = format!("{}.{}", self.table, self.count);
        let Some(url) = self.database_url()? else {
            return Ok(column);
        };
        let setting = format!("{}.database_url", self.setting);
        let url = PostgresUrl::parse(&setting, url.expose_secret())?;
        Ok(format!(
            "{column} in {}",
            url.hosts[0].path().trim_start_matches('/')
        ))
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        for (field, name) in [
            ("table", &self.table),
            ("key", &self.key),
            ("count", &self.count),
        ] {
            if name.is_empty() || name.chars().any(char::is_control) {
                let problem = "must be a name without control characters";
                return Err(ConfigError::new(
                    format!("{}.{field}", self.setting),
                    problem,
                ));
            }
        }
        if self.key == self.count {
            let setting = format!("{}.count", self.setting);
            return Err(ConfigError::new(setting, "must not be the key column"));
        }
        Ok(())
    }

    /// Whether the two have the same table and count, apart from the schema and the database.
    pub fn has_names_of(&self, other: &Self) -> bool {
        (self.schema_and_table().1, &self.count) == (other.schema_and_table().1, &other.count)
    }

    /// Whether the configuration alone shows that the two are one column.
    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let place = |column: &Self| {
            let url = column.database_url.as_ref();
            (
                column.schema_and_table().0.to_owned(),
                url.map(|url| url.expose_secret().to_owned()),
                column.database_url_file.clone(),
            )
        };
        self.has_names_of(other) && place(self) == place(other)
    }

    /// A table without a schema is normally in `public`.
    fn schema_and_table(&self) -> (&str, &str) {
        (self.table.split_once('.')).unwrap_or(("public", &self.table))
    }
}
