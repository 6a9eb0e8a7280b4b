use std::sync::Arc;

use like_runtime::config::ConfigError;
use sea_orm::{DbErr, RuntimeErr};

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("{0}")]
    Sql(sqlx::Error),
    #[error("{0}")]
    Orm(DbErr),
    #[error("Postgres did not answer in time")]
    Timeout,
    #[error("end users are using all of their share of the queries")]
    ShareIsFull,
    #[error("the ledger holds {0}")]
    Corrupt(&'static str),
    /// The failure of a query that many had asked for.
    #[error("{0}")]
    Shared(Arc<Self>),
    /// The business table does not fit its setting.
    #[error("{0}")]
    Column(String),
    /// The configuration would misread stored data. Trying again does not help.
    #[error(transparent)]
    Config(#[from] ConfigError),
}

// Not derived: that would make each its own source, and `{:#}` would print it twice.
impl From<sqlx::Error> for LedgerError {
    fn from(error: sqlx::Error) -> Self {
        Self::Sql(error)
    }
}

impl From<DbErr> for LedgerError {
    fn from(error: DbErr) -> Self {
        Self::Orm(error)
    }
}

impl LedgerError {
    /// Whether an end user's query was refused, which says nothing of Postgres's health.
    pub fn is_share_full(&self) -> bool {
        match self {
            Self::Shared(error) => error.is_share_full(),
            other => matches!(other, Self::ShareIsFull),
        }
    }

    /// The SQLSTATE, if Postgres answered with an error.
    pub(crate) fn code(&self) -> Option<String> {
        let error = match self {
            Self::Sql(error) => error,
            Self::Orm(
                DbErr::Exec(RuntimeErr::SqlxError(error))
                | DbErr::Query(RuntimeErr::SqlxError(error)),
            ) => error,
            _ => return None,
        };
        Some(error.as_database_error()?.code()?.into_owned())
    }

    /// Whether Postgres cancelled a statement, as it does after `statement_timeout`.
    pub fn is_statement_timeout(&self) -> bool {
        self.code().as_deref() == Some("57014")
    }

    /// Whether the call ran out of time, here or in Postgres.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Timeout) || self.is_statement_timeout()
    }

    /// Whether the pool's other connections are likely to be of no use either: the server went
    /// away, is shutting down, or has become a standby.
    pub(crate) fn spoils_connections(&self) -> bool {
        match self.code() {
            Some(code) => {
                code == "25006"
                    || code == "0A000"
                    || code.starts_with("57P")
                    || code.starts_with("08")
            }
            None => matches!(self, Self::Sql(_) | Self::Orm(_) | Self::Timeout),
        }
    }
}
