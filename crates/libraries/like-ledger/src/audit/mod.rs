//! What verifying reads from the ledger, and what repairing writes to it.
//!
//! Each read is one statement, so all that it returns belongs to one moment.

use like_core::{ActionName, Item, Version};
use like_events::Id;
use sqlx::{query, query_as, query_scalar};

use crate::{
    Ledger, LedgerError, Sink,
    apply::lock_partitions,
    database::BULK,
    ids::{keys, stored_id, texts},
    rankings, sinks, totals,
};

/// The edges of some items, as far as a limit let them be read.
#[derive(Debug, Default)]
pub struct Census {
    /// Of the partition that was named, or 0.
    pub epoch: Version,
    pub position: Version,
    /// In the order asked. Those past the limit show no edges.
    pub items: Vec<Counted>,
}

#[derive(Clone, Debug, Default)]
pub struct Counted {
    /// The stored count.
    pub count: i64,
    pub version: Version,
    /// How many edges were read.
    pub edges: i64,
    pub last_user: String,
    /// Their users, one on each line, if a partition was named.
    pub users: String,
}

/// What a sink should hold for an item.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owed {
    pub count: i64,
    pub version: Version,
    /// The sink is still to be sent this count.
    pub pending: bool,
    /// Why the item's row refused its count.
    pub refusal: Option<String>,
}

impl Ledger {
    /// The next items that have a count or an edge, in order. Start after the empty string.
    pub async fn items_after(
        &self,
        action: &ActionName,
        after: &str,
        limit: usize,
    ) -> Result<Vec<Id>, LedgerError> {
        let read = query_scalar(include_str!("items.sql"))
            .bind(action.number())
            .bind(after)
            .bind(limit as i64);
        let items: Vec<String> = self.alone(async |to| read.fetch_all(to).await).await?;
        items.iter().map(|item| stored_id(item)).collect()
    }

    /// Reads up to `limit` edges of these items in order, those of the first after `after_user`.
    /// With the items' partition it also returns the edges' users.
    pub async fn census(
        &self,
        action: &ActionName,
        items: &[Id],
        after_user: &str,
        limit: i64,
        partition: Option<u16>,
    ) -> Result<Census, LedgerError> {
        type Row = (i64, i64, i64, i64, i64, String, String);
        let read = query_as(include_str!("census.sql"))
            .bind(action.number())
            .bind(texts(items))
            .bind(after_user)
            .bind(limit)
            .bind(partition.map(|id| id as i16));
        let rows: Vec<Row> = self.alone(async |to| read.fetch_all(to).await).await?;
        let mut census = Census::default();
        for (epoch, position, count, version, edges, last_user, users) in rows {
            (census.epoch, census.position) = (epoch, position);
            census.items.push(Counted {
                count,
                version,
                edges,
                last_user,
                users,
            });
        }
        Ok(census)
    }

    /// What the sink should hold for each item, in order.
    pub async fn owed(&self, sink: &Sink, items: &[Id]) -> Result<Vec<Owed>, LedgerError> {
        let read = query_as(include_str!("owed.sql"))
            .bind(sink.id)
            .bind(texts(items));
        let rows = self.alone(async |to| read.fetch_all(to).await).await?;
        let owed = |(count, version, pending, refusal)| Owed {
            count,
            version,
            pending,
            refusal,
        };
        Ok(rows.into_iter().map(owed).collect())
    }

    /// Sets each toggle's count to the number of its edges, and marks it. True if any was wrong.
    pub async fn recount(&self, items: &[&Item]) -> Result<bool, LedgerError> {
        let mut toggles = items.to_vec();
        toggles.retain(|item| !self.tallies.contains(&item.action));
        Ok(self.mend(include_str!("recount.sql"), &toggles).await? > 0)
    }

    /// Marks items. One that the ledger does not know gets a count of zero, so that every later
    /// resend has it too.
    pub async fn remember(&self, items: &[&Item]) -> Result<(), LedgerError> {
        (self.mend(include_str!("remember.sql"), items).await).map(drop)
    }

    /// Writes counts as the only writer. Their version is their partition's position: no lower than
    /// any that has been sent, and below that of every write to come.
    async fn mend(&self, sql: &'static str, items: &[&Item]) -> Result<u64, LedgerError> {
        let mut items = items.to_vec();
        items.sort_unstable();
        items.dedup();
        let write = async {
            let mut transaction = self.begin().await?;
            let (partitions, _) = lock_partitions(&mut transaction).await?;
            let (actions, ids) = keys(items.iter().copied());
            let count = partitions.len() as u16;
            let position = |item: &&Item| partitions[usize::from(item.partition(count))].position;
            let positions: Vec<_> = items.iter().map(position).collect();
            let write = query(sql).bind(actions).bind(ids).bind(positions);
            let written = write.execute(&mut *transaction).await?.rows_affected();
            if written > 0 {
                rankings::recount(&mut transaction, &items).await?;
                totals::forget(&mut transaction, &items).await?;
            }
            let marks: Vec<_> = items.iter().map(|item| (*item, None)).collect();
            sinks::mark(&mut transaction, &marks).await?;
            transaction.commit().await?;
            Ok(written)
        };
        self.database.within(BULK, write).await
    }
}
