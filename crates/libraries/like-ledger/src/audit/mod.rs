//! The reads with which the service verifies its data, and the writes with which it repairs it.
//!
//! Each read is one statement, so all that it returns comes from one snapshot.

mod compare;
mod sweep;

use like_core::{ActionName, Item, Version};
use like_events::Id;
use sea_orm::{FromQueryResult, prelude::*};
use sqlx::{Row, query};

use crate::{
    Pool, Result, Transaction, actions,
    entities::{action, user_total},
    partitions::lock_partitions,
    sinks,
    values::{by_name, column, keys, stored_id, texts},
};
pub use compare::{ComparedRows, Confirmation, ExpectedCount, Suspect, WrongRow};
pub use sweep::SweepPass;

/// The edges of some items, up to a limit.
#[derive(Debug, Default)]
pub struct EdgeScan {
    /// The epoch and position of the partition that was named, or 0.
    pub epoch: Version,
    pub position: Version,
    /// In the order asked. Items beyond the limit show no edges.
    pub items: Vec<ScannedItem>,
}

#[derive(Clone, Debug, Default, FromQueryResult)]
pub struct ScannedItem {
    /// The stored count.
    pub count: i64,
    pub version: Version,
    /// How many edges were read.
    pub edges: i64,
    pub last_user: String,
    /// Their users, one on each line, if a partition was named.
    pub users: String,
}

/// Verifies and repairs counts and columns.
#[derive(Clone)]
pub struct AuditStore(pub(crate) Pool);

impl AuditStore {
    /// The next items that have a count or an edge, in order. Start after the empty string.
    pub async fn items_after(
        &self,
        action: &ActionName,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Id>> {
        let read = query(include_str!("items.sql")).bind(action.number());
        let read = read.bind(after).bind(limit as i64);
        let items: Vec<(String,)> = self.0.fetch_all(read).await?;
        items.iter().map(|(item,)| stored_id(item)).collect()
    }

    /// Reads up to `limit` edges of these items in order, starting after `after_user` in the first
    /// item. If the items' partition is given, it also returns the edges' users.
    pub async fn scan_edges(
        &self,
        action: &ActionName,
        items: &[Id],
        after_user: &str,
        limit: i64,
        partition: Option<u16>,
    ) -> Result<EdgeScan> {
        let read = query(include_str!("scan_edges.sql")).bind(action.number());
        let read = read.bind(texts(items)).bind(after_user).bind(limit);
        let mut scan = EdgeScan::default();
        for row in self.0.run(read.bind(partition.map(|id| id as i16))).await? {
            (scan.epoch, scan.position) = (row.try_get("epoch")?, row.try_get("position")?);
            scan.items.push(by_name(row)?);
        }
        Ok(scan)
    }

    /// Sets each toggle's count to the number of its edges, and marks it dirty. Tallies are left
    /// alone. Returns true if any count was wrong.
    pub async fn recount(&self, items: &[&Item]) -> Result<bool> {
        let recount = self.0.in_transaction(async |tx| {
            let toggles = actions::numbers_where(tx, action::Column::Tally.eq(false)).await?;
            let mut items = items.to_vec();
            items.retain(|item| toggles.contains(&item.action.number()));
            repair(tx, include_str!("recount.sql"), items).await
        });
        recount.await
    }

    /// Marks items dirty. An item that the ledger does not know gets a count of zero, so that every
    /// later resend includes it.
    pub async fn mark_dirty(&self, items: &[&Item]) -> Result<()> {
        let add_zeros = include_str!("add_zero_counts.sql");
        let mark = async |tx: &mut Transaction| repair(tx, add_zeros, items.to_vec()).await;
        self.0.in_transaction(mark).await.map(drop)
    }
}

/// Writes counts with `sql`, and marks the items dirty. Returns true if any count was written.
///
/// Each count's version is its partition's position. That is at least every version that has been
/// sent, and below that of every later write.
async fn repair(tx: &mut Transaction, sql: &'static str, mut items: Vec<&Item>) -> Result<bool> {
    items.sort_unstable();
    items.dedup();
    let (partitions, _) = lock_partitions(tx).await?;
    let (actions, ids) = keys(items.iter().copied());
    let count = partitions.len() as u16;
    let position = |item: &&Item| partitions[usize::from(item.partition(count))].position;
    let write = query(sql).bind(&actions).bind(ids);
    let write = write.bind(column(&items, position));
    let has_written = write.execute(tx.sql()).await?.rows_affected() > 0;
    if has_written {
        let recount_buckets = include_str!("recount_buckets.sql");
        tx.execute_on_items(recount_buckets, &items).await?;
        // The users' totals may be wrong too. Each is counted again when it is next read.
        let totals = user_total::Entity::delete_many();
        let totals = totals.filter(user_total::Column::Action.eq_any(actions));
        totals.exec(tx).await?;
    }
    sinks::mark_dirty(tx, &column(&items, |item| (*item, None))).await?;
    Ok(has_written)
}
