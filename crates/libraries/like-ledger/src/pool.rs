//! The connections to the ledger's schema, and the ways to run statements on them.

use std::{sync::Arc, time::Duration};

use like_runtime::{Config, config::ConfigError};
use sqlx::{AssertSqlSafe, FromRow, postgres::PgRow, raw_sql};

use crate::{
    Database, LedgerError, Result, Transaction,
    database::{DURABLE, Query, SHORT, TEXT_FORMAT},
    values::by_position,
};

/// Every query of the ledger is a lookup by key. With the other plans turned off, it stays one even
/// if its table has grown a thousandfold since it was last analysed.
const SETTINGS: &str = "SET LOCAL jit = off; SET LOCAL enable_seqscan = off; \
    SET LOCAL enable_bitmapscan = off; SET LOCAL enable_memoize = off; \
    SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL statement_timeout = '30s'; \
    SET LOCAL idle_in_transaction_session_timeout = '5s'";

#[derive(Clone)]
pub(crate) struct Pool {
    pub database: Arc<Database>,
    pub schema: Arc<str>,
}

impl Pool {
    pub fn new(config: &Config, connections: u32) -> Result<Self, ConfigError> {
        let url = config.database_url()?;
        Ok(Self {
            database: Database::new(config, "database_url", &url, connections)?.into(),
            schema: config.namespace.as_str().into(),
        })
    }

    /// The statements that start every transaction, followed by `extra`. Nothing is set on the
    /// session, which a pooler may share with other clients.
    pub fn settings(&self, extra: &str) -> String {
        let schema = &self.schema;
        format!("SET LOCAL search_path = \"{schema}\"; {SETTINGS}; {extra}")
    }

    pub async fn begin(&self, extra: &str) -> Result<Transaction> {
        self.database.begin(&self.settings(extra)).await
    }

    pub fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T>>,
    ) -> impl Future<Output = Result<T>> {
        self.database.within(limit, call)
    }

    pub async fn in_transaction<T>(
        &self,
        statements: impl AsyncFnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let settings = self.settings("");
        self.database.in_transaction(&settings, statements).await
    }

    /// Returns only when the commit is on disk.
    pub async fn in_durable_transaction<T>(
        &self,
        statements: impl AsyncFnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let settings = self.settings(DURABLE);
        self.database.in_transaction(&settings, statements).await
    }

    /// Runs one statement in a transaction of its own. The `fetch` methods also decode its rows.
    pub async fn run(&self, query: Query) -> Result<Vec<PgRow>> {
        self.run_with("", query).await
    }

    pub async fn run_with(&self, extra: &str, query: Query) -> Result<Vec<PgRow>> {
        self.database.run(&self.settings(extra), query).await
    }

    pub async fn fetch_all<T: for<'r> FromRow<'r, PgRow>>(&self, query: Query) -> Result<Vec<T>> {
        by_position(&self.run(query).await?)
    }

    pub async fn fetch_one<T: for<'r> FromRow<'r, PgRow>>(&self, query: Query) -> Result<T> {
        let row = self.fetch_all(query).await?.pop();
        row.ok_or(LedgerError::Sql(sqlx::Error::RowNotFound))
    }

    /// Calls one of the ledger's SQL functions. It takes one round trip, because the arguments are
    /// part of the text. Build them with `values::array` and `values::lines`, which are safe to embed.
    pub async fn call<T: for<'r> FromRow<'r, PgRow>>(&self, call: &str) -> Result<Vec<T>> {
        // The statements of one message share a transaction, so the settings end with it.
        let call = format!(
            "{TEXT_FORMAT}; SET LOCAL statement_timeout = {}; SELECT * FROM \"{}\".{call}",
            SHORT.as_millis(),
            self.schema
        );
        let read = async {
            let pool = self.database.pool().await?;
            by_position(&raw_sql(AssertSqlSafe(call)).fetch_all(&pool).await?)
        };
        self.within(SHORT, read).await
    }
}
