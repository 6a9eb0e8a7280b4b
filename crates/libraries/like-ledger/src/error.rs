use std::sync::Arc;

use like_runtime::config::ConfigError;
use sea_orm::{DbErr, RuntimeErr};

pub(crate) type Result<T, E = LedgerError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum LedgerError {
    #[error("{0}")]
    Sql(sqlx::Error),
    #[error("Postgres did not answer in time")]
    Timeout,
    #[error("end users are using all of their share of the queries")]
    ShareIsFull,
    #[error("the jobs have not been recovered since Postgres restarted or failed over")]
    JobsNotRecovered,
    #[error("the ledger holds {0}")]
    Corrupt(&'static str),
    /// The failure of one query that was answering several requests.
    #[error("{0}")]
    Shared(Arc<Self>),
    /// The application's table does not match the column's settings.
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

// An error from Postgres is the same whether an entity or a SQL statement caused it.
impl From<DbErr> for LedgerError {
    fn from(error: DbErr) -> Self {
        let DbErr::Query(RuntimeErr::SqlxError(error)) = error else {
            return Self::Sql(sqlx::Error::Decode(error.into()));
        };
        Self::Sql(Arc::try_unwrap(error).unwrap_or_else(|error| sqlx::Error::Decode(error.into())))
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
        let Self::Sql(error) = self else {
            return None;
        };
        Some(error.as_database_error()?.code()?.into_owned())
    }

    /// Whether the role lacks a privilege, or row security would hide rows from it.
    pub fn is_permission_denied(&self) -> bool {
        self.code().as_deref() == Some("42501")
    }

    /// Whether Postgres cancelled a statement, as it does after `statement_timeout`.
    pub fn is_statement_timeout(&self) -> bool {
        self.code().as_deref() == Some("57014")
    }

    /// Whether the call ran out of time, here or in Postgres.
    pub fn is_timeout(&self) -> bool {
        matches!(self, Self::Timeout) || self.is_statement_timeout()
    }

    /// Whether the pool's other connections are probably unusable too, because the server has gone
    /// away, is shutting down, or has become a standby.
    pub(crate) fn breaks_pool(&self) -> bool {
        match self.code() {
            Some(code) => (["25006", "0A000", "57P", "08"].iter()).any(|c| code.starts_with(c)),
            None => matches!(self, Self::Sql(_) | Self::Timeout),
        }
    }
}
