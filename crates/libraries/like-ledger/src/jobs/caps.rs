//! Finds the users who are over `max_per_user`.

use std::sync::Arc;

use like_core::{ActionName, Version};
use sea_orm::{FromQueryResult, QueryOrder, QuerySelect, prelude::*};
use sqlx::{Row, query};

use super::{EdgeListing, run_batch};
use crate::{Pool, Result, actions, database::SHORT, entities::cap_check, values::column};

/// A user who has added to a capped action.
#[derive(Clone, Copy, Debug, FromQueryResult)]
pub struct CapCheck {
    id: i64,
    /// How many edges they had added when this was read.
    added: i64,
    action: i32,
    /// After a failover, the same id and count may belong to another check.
    incarnation: i64,
}

impl CapCheck {
    pub fn is_of(&self, action: &ActionName) -> bool {
        self.action == action.number()
    }
}

/// Reads and clears the cap checks. It holds the numbers of the configured actions that have a cap.
#[derive(Clone)]
pub struct CapStore(pub(crate) Pool, pub(crate) Arc<[i32]>);

impl CapStore {
    /// Tells the writer to record who adds to the capped actions, for another ten minutes.
    pub async fn renew(&self) -> Result<()> {
        let Self(pool, capped) = self;
        let renew = pool.in_transaction(async |tx| actions::renew_caps(tx, capped).await);
        renew.await
    }

    pub async fn has_checks(&self) -> Result<bool> {
        let Self(pool, capped) = self;
        Ok(!capped.is_empty() && !pool.within(SHORT, self.checks(1)).await?.is_empty())
    }

    /// The oldest checks.
    pub async fn checks(&self, limit: i64) -> Result<Vec<CapCheck>> {
        let Self(pool, capped) = self;
        let read = cap_check::Entity::find()
            .expr_as(Expr::cust("incarnation()"), "incarnation")
            .filter(cap_check::Column::Action.eq_any(capped.to_vec()))
            .order_by_asc(cap_check::Column::Id);
        let read = read.limit(limit as u64).into_model();
        pool.in_transaction(async |tx| Ok(read.all(tx).await?))
            .await
    }

    /// Lists up to `limit` edges that exceed their user's cap, and clears the checks that find none.
    /// `heads` must have been read after the checks. Returns `None` if the ledger is behind them.
    pub async fn list_excess(
        &self,
        checks: &[(CapCheck, u32)],
        heads: &[Version],
        limit: i64,
    ) -> Result<Option<EdgeListing>> {
        let on_checks = |sql: &'static str| {
            let statement = query(sql).bind(column(checks, |(check, _)| check.id));
            statement.bind(column(checks, |(check, _)| check.added))
        };
        let incarnation = checks.first().map(|(check, _)| check.incarnation);
        let caps = column(checks, |(_, cap)| i64::from(*cap));
        let list = on_checks(include_str!("list_excess.sql")).bind(caps);
        let row = run_batch(&self.0, list.bind(limit).bind(incarnation)).await?;
        let listing = EdgeListing::read(&row)?;
        if !listing.has_reached(heads) {
            return Ok(None);
        }
        let over: Vec<i64> = row.try_get(5)?;
        // A listing that reached the limit has not looked at the users after its last one.
        let last_seen = over.last().filter(|_| over.len() as i64 == limit);
        let clear = on_checks(include_str!("clear_checks.sql")).bind(&over);
        self.0.run(clear.bind(last_seen).bind(incarnation)).await?;
        Ok(Some(listing))
    }
}
