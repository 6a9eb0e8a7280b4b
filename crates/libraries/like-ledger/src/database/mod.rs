//! A Postgres pool whose calls have time limits and work through a transaction pooler.
//!
//! A statement with parameters always runs in a transaction and is never kept prepared, as PgBouncer
//! requires in transaction mode.

pub(crate) mod cursor;
mod hosts;
mod transaction;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use like_runtime::{Config, config::ConfigError};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use sqlx::postgres::{PgArguments, PgPoolOptions, PgRow};
use sqlx::{AssertSqlSafe, Connection, PgPool, Postgres};
use tokio::{sync::OnceCell, time::timeout};

use crate::{LedgerError, Result};
use hosts::{Hosts, Target};
pub(crate) use transaction::Transaction;

pub(crate) type Query = sqlx::query::Query<'static, Postgres, PgArguments>;

/// The limit for a call that a person or a request waits for.
pub(crate) const SHORT: Duration = Duration::from_secs(3);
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
    /// The pool is created once a host has been chosen.
    pool: Arc<Mutex<Arc<OnceCell<PgPool>>>>,
    /// Why the server refused a connection when it was last asked, and when that was.
    refusal: Arc<Mutex<Option<Refusal>>>,
    asking: Arc<tokio::sync::Mutex<()>>,
}

impl Database {
    /// If the URL has several hosts, this uses one that accepts writes, unless the URL says otherwise.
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

    pub(crate) async fn pool(&self) -> Result<PgPool> {
        let current = self.pool.lock().clone();
        // Boxed, so that the rare search for a host does not enlarge every caller's future.
        let pool = current.get_or_try_init(|| Box::pin(self.new_pool()));
        Ok(pool.await?.clone())
    }

    async fn new_pool(&self) -> sqlx::Result<PgPool> {
        let (host, target) = (self.hosts.choose().await?, self.hosts.target);
        Ok(PgPoolOptions::new()
            .max_connections(self.connections)
            .acquire_timeout(SHORT)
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

    pub(crate) async fn begin(&self, settings: &str) -> Result<Transaction> {
        let mut begin = format!("BEGIN; {READ_COMMITTED}; {TEXT_FORMAT}; {settings}");
        // A statement that we stop waiting for runs on, and keeps its connection. With a short
        // limit many of them could pile up behind a lock, so Postgres gets the same limit.
        if let Some(limit) = LIMIT.try_get().ok().filter(|limit| *limit <= SHORT) {
            let limit = limit.as_millis();
            begin += &format!(
                "; SELECT set_config('statement_timeout', '{limit}', true) \
                 WHERE current_setting('statement_timeout')::interval NOT BETWEEN '1ms' AND '{limit}ms'"
            );
        }
        let begin = async { Ok(self.pool().await?.begin_with(AssertSqlSafe(begin)).await?) };
        Ok(Transaction(self.within(SHORT, begin).await?.into()))
    }

    /// Runs statements in a transaction of their own, within [`BULK`].
    pub(crate) async fn in_transaction<T>(
        &self,
        settings: &str,
        statements: impl AsyncFnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let call = async {
            let mut tx = self.begin(settings).await?;
            let result = statements(&mut tx).await?;
            tx.commit().await.map(|()| result)
        };
        self.within(BULK, call).await
    }

    /// Runs one statement in a transaction of its own.
    pub(crate) async fn run(&self, settings: &str, query: Query) -> Result<Vec<PgRow>> {
        let fetch = async |tx: &mut Transaction| Ok(query.fetch_all(tx.sql()).await?);
        self.in_transaction(settings, fetch).await
    }

    /// Gives a call a time limit. If a connection breaks, the pool is replaced and the host is chosen
    /// again, because sqlx would wait forever for a silent connection to return to the old pool.
    pub(crate) fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        // Each layer of futures would otherwise hold copies of the call, and overflow the stack.
        let call = Box::pin(call);
        async move {
            let shortest = LIMIT.try_get().map_or(limit, |outer| outer.min(limit));
            let result = timeout(limit, LIMIT.scope(shortest, call)).await;
            let result = result.unwrap_or(Err(LedgerError::Timeout));
            if result.as_ref().is_err_and(LedgerError::breaks_pool) {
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
                let found = timeout(SHORT, hosts.refusal()).await.ok().flatten();
                *refusal.lock() = found.map(|error| (Instant::now(), Arc::new(error.into())));
                drop(turn);
            });
        }
        let (at, error) = self.refusal.lock().clone()?;
        (at.elapsed() < REFUSAL_LASTS).then_some(LedgerError::Shared(error))
    }
}
