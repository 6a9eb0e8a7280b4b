//! A transaction in which both sea-orm entities and SQL statements can run.
//!
//! sea-orm's own transaction hides its connection, which `COPY` needs, and cannot send our settings
//! in the same round trip as `BEGIN`.

use like_core::Item;
use sea_orm::prelude::async_trait::async_trait;
use sea_orm::{ConnectionTrait, DbBackend, DbErr, ExecResult, QueryResult, RuntimeErr, Statement};
use sea_query_sqlx::SqlxValues;
use sqlx::{AssertSqlSafe, PgConnection, Postgres, query::Query, query_with, raw_sql};
use tokio::sync::Mutex;

use crate::{Result, values::keys};

/// Dropping it rolls it back. The mutex is there because sea-orm takes a shared reference.
pub(crate) struct Transaction(pub(super) Mutex<sqlx::Transaction<'static, Postgres>>);

impl Transaction {
    /// The connection, for statements that are written in SQL.
    pub fn sql(&mut self) -> &mut PgConnection {
        self.0.get_mut()
    }

    /// Runs a statement whose parameters are the items' actions and ids, if there are any items.
    pub async fn execute_on_items(&mut self, sql: &'static str, items: &[&Item]) -> Result<()> {
        if !items.is_empty() {
            let (actions, ids) = keys(items.iter().copied());
            let statement = sqlx::query(sql).bind(actions).bind(ids);
            statement.execute(self.sql()).await?;
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.0.into_inner().commit().await?)
    }

    pub async fn roll_back(self) -> Result<()> {
        Ok(self.0.into_inner().rollback().await?)
    }
}

#[async_trait]
impl ConnectionTrait for Transaction {
    fn get_database_backend(&self) -> DbBackend {
        DbBackend::Postgres
    }

    async fn execute_raw(&self, statement: Statement) -> Result<ExecResult, DbErr> {
        let mut inner = self.0.lock().await;
        let done = to_sqlx(statement).execute(&mut **inner).await;
        done.map(Into::into).map_err(to_orm)
    }

    async fn execute_unprepared(&self, sql: &str) -> Result<ExecResult, DbErr> {
        let mut inner = self.0.lock().await;
        let done = raw_sql(AssertSqlSafe(sql)).execute(&mut **inner).await;
        done.map(Into::into).map_err(to_orm)
    }

    async fn query_one_raw(&self, statement: Statement) -> Result<Option<QueryResult>, DbErr> {
        Ok(self.query_all_raw(statement).await?.into_iter().next())
    }

    async fn query_all_raw(&self, statement: Statement) -> Result<Vec<QueryResult>, DbErr> {
        let mut inner = self.0.lock().await;
        let rows = to_sqlx(statement).fetch_all(&mut **inner).await;
        Ok(rows.map_err(to_orm)?.into_iter().map(Into::into).collect())
    }
}

fn to_sqlx(Statement { sql, values, .. }: Statement) -> Query<'static, Postgres, SqlxValues> {
    let values = values.unwrap_or(sea_orm::Values(Vec::new()));
    query_with(AssertSqlSafe(sql), SqlxValues(values))
}

fn to_orm(error: sqlx::Error) -> DbErr {
    DbErr::Query(RuntimeErr::SqlxError(error.into()))
}
