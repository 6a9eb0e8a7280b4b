//! The ledger's own list of actions. Jobs, caps and rankings go by this list, because during a
//! rollout each process knows only the actions of its own configuration.

use std::sync::Arc;

use like_runtime::Config;
use sea_orm::{QuerySelect, prelude::*};

use crate::{Result, Transaction, entities::action};

/// The numbers of the configured actions that have `max_per_user`.
pub(crate) fn capped(config: &Config) -> Arc<[i32]> {
    let capped = config.actions().filter(|a| a.max_per_user.is_some());
    capped.map(|action| action.name.number()).collect()
}

/// Tells the writer to record who adds to these actions, for another ten minutes.
pub(crate) async fn renew_caps(tx: &Transaction, capped: &[i32]) -> Result<()> {
    let until = Expr::cust("now() + interval '10 min'");
    let renew = action::Entity::update_many().col_expr(action::Column::CappedUntil, until);
    let renew = renew.filter(action::Column::Id.eq_any(capped.to_vec()));
    Ok(renew.exec(tx).await.map(drop)?)
}

/// The numbers of the actions that meet a condition.
pub(crate) async fn numbers_where(tx: &Transaction, condition: Expr) -> Result<Vec<i32>> {
    let actions = action::Entity::find().filter(condition);
    let numbers = actions.select_only().column(action::Column::Id);
    Ok(numbers.into_tuple().all(tx).await?)
}

pub(crate) async fn ranked(tx: &Transaction) -> Result<Vec<i32>> {
    numbers_where(tx, action::Column::Ranked.eq(true)).await
}
