use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

use super::{ConfigError, secret};
use crate::postgres_url::PostgresUrl;

/// A count column in one of the business's own tables. Names are exact, with no quotes.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Column {
    /// `table` or `schema.table`.
    pub table: String,
    pub key: String,
    pub count: String,
    database_url: Option<SecretString>,
    database_url_file: Option<PathBuf>,
    /// Where this column stands in the configuration, for messages.
    #[serde(skip)]
    pub setting: String,
}

impl Column {
    /// The table's database, if it is not the ledger's.
    pub fn database_url(&self) -> Result<Option<SecretString>, ConfigError> {
        let setting = format!("{}.database_url", self.setting);
        secret::optional(&setting, &self.database_url, &self.database_url_file)
    }

    /// Names the column in a way that outlasts a change of host or password.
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

    pub(super) fn is_same_as(&self, other: &Self) -> bool {
        let url = |column: &Self| {
            column
                .database_url
                .as_ref()
                .map(|u| u.expose_secret().to_owned())
        };
        (&self.table, &self.count, &self.database_url_file, url(self))
            == (
                &other.table,
                &other.count,
                &other.database_url_file,
                url(other),
            )
    }
}
