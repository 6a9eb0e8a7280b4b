//! Turns an action's rankings on and off.
//!
//! Any program that starts with `rankings = true` turns them on, and only `likectl migrate` turns
//! them off. So instances with an old and a new configuration do not undo each other's work.

use like_core::ActionName;
use like_runtime::{Config, config::Action};
use sea_orm::{UpdateMany, prelude::*};
use sqlx::query;

use super::Schema;
use crate::{
    Result, Transaction, actions, buckets, database::SCAN, entities::action,
    partitions::lock_partitions,
};

/// To avoid a deadlock, run this before locking the partitions.
fn set_ranked(name: &ActionName, ranked: bool) -> UpdateMany<action::Entity> {
    let update = action::Entity::update_many().col_expr(action::Column::Ranked, ranked.into());
    update.filter(action::Column::Id.eq(name.number()))
}

/// Fills the buckets of each action that the configuration ranks and the ledger does not yet.
pub(super) async fn turn_on(tx: &mut Transaction, config: &Config) -> Result<()> {
    for Action { name, rankings, .. } in config.actions() {
        let turn_on = set_ranked(name, true).filter(action::Column::Ranked.eq(false));
        if *rankings && turn_on.exec(tx).await?.rows_affected > 0 {
            tracing::info!("filling the rankings of {name}");
            lock_partitions(tx).await?;
            let (spans, ages) = buckets::retention();
            let fill = query(include_str!("backfill_buckets.sql")).bind(name.number());
            fill.bind(spans).bind(ages).execute(tx.sql()).await?;
        }
    }
    Ok(())
}

impl Schema {
    /// The configured actions that the ledger still ranks, although they no longer ask for it.
    pub async fn unwanted_rankings<'c>(&self, config: &'c Config) -> Result<Vec<&'c Action>> {
        let ranked = self.0.in_transaction(async |tx| actions::ranked(tx).await);
        let ranked = ranked.await?;
        let unwanted = |a: &&Action| !a.rankings && ranked.contains(&a.name.number());
        Ok(config.actions().filter(unwanted).collect())
    }

    /// Stops ranking an action, and deletes its buckets.
    pub async fn drop_rankings(&self, action: &ActionName) -> Result<()> {
        let turn_off = async {
            let mut tx = self.0.begin("SET LOCAL statement_timeout = 0").await?;
            set_ranked(action, false).exec(&tx).await?;
            lock_partitions(&mut tx).await?;
            let delete = query("DELETE FROM buckets WHERE action = $1 AND count > 0");
            delete.bind(action.number()).execute(tx.sql()).await?;
            tx.commit().await
        };
        self.0.within(SCAN, turn_off).await
    }
}
