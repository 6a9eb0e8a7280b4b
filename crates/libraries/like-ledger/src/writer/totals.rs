//! Updates the stored totals of promoted users. Any other user costs one lookup in memory.

use std::{collections::BTreeMap, hash::BuildHasher};

use foldhash::{HashSet, quality::RandomState};
use sea_orm::{QueryOrder, prelude::*};

use super::effects::Delta;
use crate::{Result, Transaction, entities::user_total};

/// The users who have a row in `totals`. A false positive only costs an update that finds no row.
#[derive(Default)]
pub(super) struct PromotedUsers {
    hasher: RandomState,
    hashes: HashSet<u64>,
    /// The id and token of the newest row that was read.
    newest: Option<(i64, Uuid)>,
}

async fn rows_from(tx: &Transaction, id: i64) -> Result<Vec<user_total::Model>> {
    let rows = user_total::Entity::find().filter(user_total::Column::Id.gte(id));
    Ok(rows.order_by_asc(user_total::Column::Id).all(tx).await?)
}

impl PromotedUsers {
    fn hash(&self, action: i32, user: &str) -> u64 {
        self.hasher.hash_one((action, user))
    }

    /// Reads the rows that are new. If the newest known row is gone, the database may have been
    /// restored and be reusing ids, so it reads all rows again.
    async fn refresh(&mut self, tx: &Transaction) -> Result<()> {
        let mut rows = rows_from(tx, self.newest.map_or(0, |(id, _)| id)).await?;
        if self.newest.is_some() && self.newest != rows.first().map(|row| (row.id, row.token)) {
            rows = rows_from(tx, 0).await?;
            self.hashes.clear();
        }
        self.newest = rows.last().map(|row| (row.id, row.token));
        for row in &rows {
            self.hashes.insert(self.hash(row.action, &row.user_id));
        }
        Ok(())
    }

    /// Adds the deltas to their users' totals. The caller has locked the partitions.
    pub async fn apply(&mut self, tx: &mut Transaction, deltas: &[Delta<'_>]) -> Result<()> {
        if deltas.is_empty() {
            return Ok(());
        }
        self.refresh(tx).await?;
        let mut changes = BTreeMap::new();
        for delta in deltas {
            let key = (delta.user).map(|user| (delta.item.action.number(), user.as_str()));
            if let Some(key) = key.filter(|key| self.hashes.contains(&self.hash(key.0, key.1))) {
                *changes.entry(key).or_insert(0) += delta.by;
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        let (actions, users): (Vec<i32>, Vec<&str>) = changes.keys().copied().unzip();
        let changes: Vec<i64> = changes.into_values().collect();
        let update = sqlx::query(include_str!("add_to_totals.sql"));
        let update = update.bind(actions).bind(users).bind(changes);
        Ok(update.execute(tx.sql()).await.map(drop)?)
    }
}
