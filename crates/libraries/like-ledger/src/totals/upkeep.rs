//! Keeps the promoted users' totals up, at the cost of one lookup in memory for everyone else.

use std::{collections::BTreeMap, hash::BuildHasher};

use foldhash::{HashSet, quality::RandomState};
use like_core::Item;
use sqlx::{PgConnection, query, query_as};
use uuid::Uuid;

use crate::apply::Move;

/// Who has a row in `totals`. It may also hold some who have none, whose updates then miss.
#[derive(Default)]
pub(crate) struct Promoted {
    hasher: RandomState,
    hashes: HashSet<u64>,
    /// The id and token of the newest row that was read.
    newest: Option<(i64, Uuid)>,
}

type Row = (i64, Uuid, i32, String);

async fn rows_from(connection: &mut PgConnection, id: i64) -> sqlx::Result<Vec<Row>> {
    let rows = "SELECT id, token, action, user_id FROM totals WHERE id >= $1 ORDER BY id";
    query_as(rows).bind(id).fetch_all(connection).await
}

impl Promoted {
    fn hash(&self, action: i32, user: &str) -> u64 {
        self.hasher.hash_one((action, user))
    }

    /// Reads the rows that are new. If the newest known row is gone, the database may have been
    /// restored and be using its ids again, so it reads them all.
    async fn refresh(&mut self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let mut rows = rows_from(connection, self.newest.map_or(0, |(id, _)| id)).await?;
        if self.newest.is_some() && self.newest != rows.first().map(|row| (row.0, row.1)) {
            rows = rows_from(connection, 0).await?;
            self.hashes.clear();
        }
        self.newest = rows.last().map(|row| (row.0, row.1));
        for (_, _, action, user) in &rows {
            self.hashes.insert(self.hash(*action, user));
        }
        Ok(())
    }

    /// Adds the moves to their users' totals. The caller has locked the partitions.
    pub async fn keep_up(
        &mut self,
        connection: &mut PgConnection,
        moves: &[Move<'_>],
    ) -> sqlx::Result<()> {
        if moves.is_empty() {
            return Ok(());
        }
        self.refresh(connection).await?;
        let mut changes = BTreeMap::new();
        for moved in moves {
            let key = (moved.user).map(|user| (moved.item.action.number(), user.as_str()));
            if let Some(key) = key.filter(|key| self.hashes.contains(&self.hash(key.0, key.1))) {
                *changes.entry(key).or_insert(0) += moved.by;
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        let (actions, users): (Vec<i32>, Vec<&str>) = changes.keys().copied().unzip();
        let update = query(include_str!("add.sql")).bind(actions).bind(users);
        let update = update.bind(changes.into_values().collect::<Vec<i64>>());
        update.execute(connection).await.map(drop)
    }
}

/// Has the totals of these items' actions counted afresh, after their edges were found to be amiss.
pub(crate) async fn forget(connection: &mut PgConnection, items: &[&Item]) -> sqlx::Result<()> {
    let actions: Vec<i32> = items.iter().map(|item| item.action.number()).collect();
    let delete = query("DELETE FROM totals WHERE action = ANY ($1)").bind(actions);
    delete.execute(connection).await.map(drop)
}
