//! A Postgres pool whose calls are bounded in time and pass a transaction pooler.
//!
//! A statement with parameters runs in a transaction and is not prepared by name, which is what PgBouncer
//! needs in transaction mode.

use std::{sync::Arc, time::Duration};

use like_runtime::config::ConfigError;
use parking_lot::Mutex;
use sea_orm::{DatabaseConnection, SqlxPostgresConnector};
use secrecy::{ExposeSecret, SecretString};
use sqlx::{
    AssertSqlSafe, ConnectOptions, PgPool, Postgres,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use crate::LedgerError;

pub(crate) type Transaction = sqlx::Transaction<'static, Postgres>;

/// The limit for a call that a person or a request waits for.
pub(crate) const PROMPT: Duration = Duration::from_secs(3);
/// The limit for a call that moves many rows.
pub(crate) const BULK: Duration = Duration::from_secs(30);
/// The limit for a call that may scan or rewrite a whole table.
pub(crate) const SCAN: Duration = Duration::from_secs(3600);
/// Our locking relies on this level, whatever the server's default is.
pub(crate) const READ_COMMITTED: &str = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED";

/// Makes the commit wait for the disk, whatever the server's default is.
pub(crate) const DURABLE: &str = "SELECT set_config('synchronous_commit', 'local', true) \
                                  WHERE current_setting('synchronous_commit') = 'off'";

#[derive(Clone)]
pub struct Database {
    options: Arc<PgConnectOptions>,
    connections: u32,
    pool: Arc<Mutex<PgPool>>,
}

impl Database {
    pub fn new(setting: &str, url: &SecretString, connections: u32) -> Result<Self, ConfigError> {
        let url = url.expose_secret();
        let options = Some(url)
            .filter(|url| url.starts_with("postgres://") || url.starts_with("postgresql://"))
            .and_then(|url| url.parse::<PgConnectOptions>().ok())
            .ok_or_else(|| {
                ConfigError::new(
                    setting,
                    "must look like postgres://user:password@host:5432/name",
                )
            })?;
        let options = options
            .statement_cache_capacity(0)
            .extra_float_digits(None)
            .disable_statement_logging();
        Ok(Self {
            pool: Arc::new(Mutex::new(pool(&options, connections))),
            options: Arc::new(options),
            connections,
        })
    }

    pub(crate) fn pool(&self) -> PgPool {
        self.pool.lock().clone()
    }

    pub(crate) fn orm(&self) -> DatabaseConnection {
        SqlxPostgresConnector::from_sqlx_postgres_pool(self.pool())
    }

    pub(crate) async fn begin(&self, settings: &str) -> Result<Transaction, LedgerError> {
        let pool = self.pool();
        let begin = AssertSqlSafe(format!("BEGIN; {READ_COMMITTED}; {settings}"));
        match tokio::time::timeout(PROMPT, pool.begin_with(begin)).await {
            Ok(transaction) => Ok(transaction?),
            Err(_) => Err(LedgerError::Timeout),
        }
    }

    /// Runs statements in a transaction of their own, within [`BULK`].
    pub(crate) async fn alone<T>(
        &self,
        settings: &str,
        statements: impl AsyncFnOnce(&mut sqlx::PgConnection) -> sqlx::Result<T>,
    ) -> Result<T, LedgerError> {
        let call = async {
            let mut transaction = self.begin(settings).await?;
            let result = statements(&mut transaction).await?;
            transaction.commit().await?;
            Ok(result)
        };
        self.within(BULK, call).await
    }

    /// Bounds a call. After a broken connection it starts a new pool, because sqlx waits without
    /// limit for a silent connection to come back to the old one.
    pub(crate) async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, LedgerError>>,
    ) -> Result<T, LedgerError> {
        let result = tokio::time::timeout(limit, call).await;
        let result = result.unwrap_or(Err(LedgerError::Timeout));
        if result.as_ref().is_err_and(LedgerError::spoils_connections) {
            *self.pool.lock() = pool(&self.options, self.connections);
        }
        result
    }
}

fn pool(options: &PgConnectOptions, connections: u32) -> PgPool {
    PgPoolOptions::new()
        .max_connections(connections)
        .acquire_timeout(PROMPT)
        .test_before_acquire(false)
        .connect_lazy_with(options.clone())
}
