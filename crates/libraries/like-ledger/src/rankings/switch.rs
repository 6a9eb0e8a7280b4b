//! Turning an action's rankings on and off.
//!
//! Any program that starts with `rankings = true` turns them on, and only `likectl migrate` turns
//! them off. So instances with an old and a new configuration do not undo each other's work.

use like_core::ActionName;
use like_runtime::{Config, config::Action};
use sea_orm::{ConnectionTrait, DatabaseTransaction, DbBackend, Statement, Value};
use sqlx::{query, query_scalar};

use super::buckets::horizons;
use crate::{Ledger, LedgerError, apply::lock_partitions, database::SCAN};

/// Fills the buckets of each action that the configuration ranks and the ledger does not yet.
/// The caller holds the schema's lock.
pub(crate) async fn turn_on(
    transaction: &DatabaseTransaction,
    config: &Config,
) -> Result<(), LedgerError> {
    let run = async |sql: &str, values: Vec<Value>| {
        let statement = Statement::from_sql_and_values(DbBackend::Postgres, sql, values);
        let done = transaction.execute_raw(statement).await?;
        Ok::<_, LedgerError>(done.rows_affected())
    };
    for action in config.actions().filter(|action| action.rankings) {
        let number = Value::from(action.name.number());
        let flag = "UPDATE actions SET ranked = true WHERE id = $1 AND NOT ranked";
        if run(flag, vec![number.clone()]).await? == 0 {
            continue;
        }
        tracing::info!("filling the rankings of {}", action.name);
        run(include_str!("../apply/lock_partitions.sql"), Vec::new()).await?;
        let (spans, ages): (Vec<i32>, Vec<i32>) = horizons(0).into_iter().unzip();
        let values = vec![number, spans.into(), ages.into()];
        run(include_str!("backfill.sql"), values).await?;
    }
    Ok(())
}

impl Ledger {
    /// The configuration's actions that the ledger still ranks, though they no longer ask for it.
    pub async fn unwanted_rankings<'c>(
        &self,
        config: &'c Config,
    ) -> Result<Vec<&'c Action>, LedgerError> {
        let read = query_scalar("SELECT id FROM actions WHERE ranked");
        let ranked: Vec<i32> = self.alone(async |to| read.fetch_all(to).await).await?;
        let unwanted = |a: &&Action| !a.rankings && ranked.contains(&a.name.number());
        Ok(config.actions().filter(unwanted).collect())
    }

    /// Stops ranking an action, and deletes its buckets.
    pub async fn drop_rankings(&self, action: &ActionName) -> Result<(), LedgerError> {
        let drop = async {
            let mut transaction = self.begin().await?;
            let patience = query("SET LOCAL statement_timeout = 0");
            patience.execute(&mut *transaction).await?;
            // The flag before the partitions, as in turning on.
            let flag = query("UPDATE actions SET ranked = false WHERE id = $1");
            let flag = flag.bind(action.number());
            flag.execute(&mut *transaction).await?;
            lock_partitions(&mut transaction).await?;
            let delete = query("DELETE FROM buckets WHERE action = $1 AND count > 0");
            let delete = delete.bind(action.number());
            delete.execute(&mut *transaction).await?;
            Ok(transaction.commit().await?)
        };
        self.database.within(SCAN, drop).await
    }
}
