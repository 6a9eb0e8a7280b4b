//! A Postgres pool whose calls are bounded in time and pass a transaction pooler.
//!
//! A statement with parameters runs in a transaction and is not prepared by name, which is what PgBouncer
//! needs in transaction mode.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use like_runtime::{Config, config::ConfigError};
use parking_lot::Mutex;
use sea_orm::{DatabaseConnection, SqlxPostgresConnector};
use secrecy::{ExposeSecret, SecretString};
use sqlx::{AssertSqlSafe, Connection, PgPool, Postgres, postgres::PgPoolOptions};
use tokio::{sync::OnceCell, time::timeout};

use crate::{
    LedgerError,
    hosts::{Hosts, Target},
};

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

/// Text results are read in this format, whatever the server's default is. sqlx itself sets
/// `DateStyle`, `TimeZone` and `client_encoding` when it connects.
pub(crate) const TEXT_FORMAT: &str = "SET LOCAL bytea_output = hex";

/// A connection that has been idle this long is tested before it is used, because a proxy or the
/// server's `idle_session_timeout` may have closed it. A busy connection never pays for the test.
const TEST_AFTER: Duration = Duration::from_millis(250);
const TEST_TIMEOUT: Duration = Duration::from_secs(1);

const REFUSAL_LASTS: Duration = Duration::from_secs(15);

type Refusal = (Instant, Arc<LedgerError>);

tokio::task_local! {
    /// The shortest limit among the calls of [`Database::within`] that the current code runs in.
    static LIMIT: Duration;
}

#[derive(Clone)]
pub struct Database {
    hosts: Arc<Hosts>,
    connections: u32,
    /// Made when a host has been chosen.
    pool: Arc<Mutex<Arc<OnceCell<PgPool>>>>,
    /// Why the server refused a connection when it was last asked, and when that was.
    refusal: Arc<Mutex<Option<Refusal>>>,
    asking: Arc<tokio::sync::Mutex<()>>,
}

impl Database {
    /// Of several hosts it uses one that accepts writes, unless the URL asks for another sort.
    pub fn new(
        config: &Config,
        setting: &str,
        url: &SecretString,
        connections: u32,
    ) -> Result<Self, ConfigError> {
        let ca = config.private_ca()?;
        let hosts = Hosts::parse(setting, url.expose_secret(), Target::ReadWrite, ca.as_ref())?;
        Ok(Self::on(hosts, connections))
    }

    /// A database that is only read, so that any of its hosts will do.
    pub fn for_reading(setting: &str, url: &str) -> Result<Self, ConfigError> {
        Ok(Self::on(Hosts::parse(setting, url, Target::Any, None)?, 1))
    }

    fn on(hosts: Hosts, connections: u32) -> Self {
        Self {
            hosts: Arc::new(hosts),
            connections,
            pool: Arc::default(),
            refusal: Arc::default(),
            asking: Arc::default(),
        }
    }

    pub(crate) async fn pool(&self) -> Result<PgPool, LedgerError> {
        let current = self.pool.lock().clone();
        // Boxed, so that the rare search for a host does not enlarge every caller's future.
        let pool = current.get_or_try_init(|| Box::pin(self.new_pool()));
        Ok(pool.await?.clone())
    }

    async fn new_pool(&self) -> sqlx::Result<PgPool> {
        let (host, target) = (self.hosts.choose().await?, self.hosts.target);
        Ok(PgPoolOptions::new()
            .max_connections(self.connections)
            .acquire_timeout(PROMPT)
            .test_before_acquire(false)
            .before_acquire(|connection, metadata| {
                Box::pin(async move {
                    Ok(metadata.idle_for < TEST_AFTER
                        || matches!(timeout(TEST_TIMEOUT, connection.ping()).await, Ok(Ok(()))))
                })
            })
            // The host may have come back as a standby since it was chosen.
            .after_connect(move |connection, _| Box::pin(target.check(connection)))
            .connect_lazy_with(host.clone()))
    }

    pub(crate) async fn orm(&self) -> Result<DatabaseConnection, LedgerError> {
        let pool = self.pool().await?;
        Ok(SqlxPostgresConnector::from_sqlx_postgres_pool(pool))
    }

    pub(crate) async fn begin(&self, settings: &str) -> Result<Transaction, LedgerError> {
        let mut begin = format!("BEGIN; {READ_COMMITTED}; {TEXT_FORMAT}; {settings}");
        // A statement that we stop waiting for runs on, and keeps its connection. With a short
        // limit many of them would pile up behind a lock, so Postgres must give up when we do.
        if let Some(limit) = LIMIT.try_get().ok().filter(|limit| *limit <= PROMPT) {
            let limit = limit.as_millis();
            begin += &format!(
                "; SELECT set_config('statement_timeout', '{limit}', true) \
                 WHERE current_setting('statement_timeout')::interval NOT BETWEEN '1ms' AND '{limit}ms'"
            );
        }
        let begin = async { Ok(self.pool().await?.begin_with(AssertSqlSafe(begin)).await?) };
        self.within(PROMPT, begin).await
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
    /// limit for a silent connection to come back to the old one. The host is then chosen again.
    pub(crate) fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, LedgerError>>,
    ) -> impl Future<Output = Result<T, LedgerError>> {
        // Each layer of futures would otherwise hold copies of the call, and overflow the stack.
        let call = Box::pin(call);
        async move {
            let shortest = LIMIT.try_get().map_or(limit, |outer| outer.min(limit));
            let result = timeout(limit, LIMIT.scope(shortest, call)).await;
            let result = result.unwrap_or(Err(LedgerError::Timeout));
            if result.as_ref().is_err_and(LedgerError::spoils_connections) {
                *self.pool.lock() = Arc::default();
            }
            result.map_err(|error| match error {
                LedgerError::Timeout | LedgerError::Sql(sqlx::Error::PoolTimedOut) => {
                    self.recent_refusal().unwrap_or(error)
                }
                other => other,
            })
        }
    }

    /// sqlx quietly retries a refusal such as "too many connections", so all we see is a timeout.
    /// This asks the server directly, in the background, so that the next timeout can name the cause.
    fn recent_refusal(&self) -> Option<LedgerError> {
        if let Ok(turn) = self.asking.clone().try_lock_owned() {
            let (hosts, refusal) = (self.hosts.clone(), self.refusal.clone());
            tokio::spawn(async move {
                let found = timeout(PROMPT, hosts.refusal()).await.ok().flatten();
                *refusal.lock() = found.map(|error| (Instant::now(), Arc::new(error.into())));
                drop(turn);
            });
        }
        let (at, error) = self.refusal.lock().clone()?;
        (at.elapsed() < REFUSAL_LASTS).then_some(LedgerError::Shared(error))
    }
}
