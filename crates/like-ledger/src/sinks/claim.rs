//! One round of a sink: take its marks, read the latest counts, and put back what must wait.
//!
//! The marks are deleted in a transaction that commits only after the sink has been written, so a
//! round that fails, or whose process dies, leaves them as they were. One round of a sink runs at a
//! time, across all consumers.

use like_events::{Count, Id};
use like_log::{ActionName, Item, Version};
use sqlx::{PgConnection, query, query_as, query_scalar};

use super::{
    Sink,
    marks::{Carried, merge},
};
use crate::{
    Ledger, LedgerError,
    database::{BULK, Transaction},
    ids::stored_id,
};

const MARKS_PER_ROUND: i64 = 32;
const ITEMS_PER_SOURCE: i64 = 4000;
/// The transaction waits while the sink is written. Losing its commit only repeats the round.
const SETTINGS: &str =
    "SET LOCAL idle_in_transaction_session_timeout = '15s'; SET LOCAL synchronous_commit = off";

/// Why an item's mark is put back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hold {
    /// Its row is locked.
    Waiting,
    Missing,
    /// Its row refused the count, with this message.
    Unwritable(String),
}

pub struct Claim {
    ledger: Ledger,
    transaction: Transaction,
    sink: Sink,
    has_held: bool,
    /// Each item's count if the marks had them, and the partitions' epochs at that time. Every change
    /// leaves a mark, so these were the latest as long as no mark was left for the next round.
    carried: Option<(Vec<Carried>, Vec<Version>)>,
    /// Sorted, each once.
    pub items: Vec<Id>,
    /// There were more marks than a round takes.
    pub more: bool,
}

/// Takes a sink's lock for the rest of the transaction, unless someone has it.
pub(crate) async fn try_lock(connection: &mut PgConnection, sink: i32) -> sqlx::Result<bool> {
    let lock = "SELECT pg_try_advisory_xact_lock(hashtext(current_schema()), $1)";
    query_scalar(lock).bind(sink).fetch_one(connection).await
}

impl Ledger {
    /// Takes the sink's marks. `None` if there are none, or if another consumer is at work on it.
    pub async fn claim(&self, sink: &Sink) -> Result<Option<Claim>, LedgerError> {
        self.database.within(BULK, self.try_claim(sink)).await
    }

    async fn try_claim(&self, sink: &Sink) -> Result<Option<Claim>, LedgerError> {
        let mut transaction = self
            .database
            .begin(&format!("{}; {SETTINGS}", self.settings))
            .await?;
        if !try_lock(&mut transaction, sink.id).await? {
            return Ok(None);
        }
        let (lines, counts, epochs, more, has_held): (String, Vec<u8>, Vec<i64>, bool, bool) =
            query_as(include_str!("claim.sql"))
                .bind(sink.id)
                .bind(MARKS_PER_ROUND)
                .bind(ITEMS_PER_SOURCE)
                .fetch_one(&mut *transaction)
                .await?;
        let (items, carried) = merge(&lines, &counts);
        if items.is_empty() {
            transaction.commit().await?;
            return Ok(None);
        }
        let items: Result<_, _> = items.into_iter().map(stored_id).collect();
        Ok(Some(Claim {
            ledger: self.clone(),
            transaction,
            sink: sink.clone(),
            has_held,
            carried: carried.filter(|_| !more).map(|counts| (counts, epochs)),
            items: items?,
            more,
        }))
    }
}

impl Claim {
    /// Each item's count, in order. It fails if the claim has lapsed, so no round so far has had a
    /// newer one.
    ///
    /// One that has not changed in this epoch goes as of the epoch's start. It then outranks all
    /// that was sent before, including counts that a restored ledger no longer has.
    pub async fn counts(&mut self) -> Result<Vec<Count>, LedgerError> {
        let unknown = self.items.iter().filter(|_| self.carried.is_none());
        let read = query_as(include_str!("counts.sql"))
            .bind(self.sink.action)
            .bind(unknown.map(Id::as_str).collect::<Vec<_>>())
            .fetch_one(&mut *self.transaction);
        let read = async { Ok(read.await?) };
        let (counts, versions, action, epochs): (Vec<i64>, Vec<i64>, String, Vec<i64>) =
            self.ledger.database.within(BULK, read).await?;
        let read = || (counts.into_iter().zip(versions).collect(), epochs);
        let (counts, epochs) = self.carried.take().unwrap_or_else(read);
        let action = ActionName::parse(&action).filter(|_| !epochs.is_empty());
        let action = action.ok_or(LedgerError::Corrupt("no such action, or no partition"))?;
        let count = |(id, (count, version)): (Id, Carried)| {
            let action = action.clone();
            let item = Item { action, id };
            let epoch = epochs[usize::from(item.partition(epochs.len() as u16))];
            Count {
                item: item.id,
                count,
                version: version.max(epoch - 1),
            }
        };
        Ok(self.items.iter().cloned().zip(counts).map(count).collect())
    }

    /// Clears the marks, except those of the items that are held.
    pub async fn finish(mut self, held: &[(Id, Hold)]) -> Result<(), LedgerError> {
        let (reasons, details): (Vec<&str>, Vec<Option<&str>>) = (held.iter())
            .map(|(_, hold)| match hold {
                Hold::Waiting => ("waiting", None),
                Hold::Missing => ("missing", None),
                Hold::Unwritable(detail) => ("unwritable", Some(detail.as_str())),
            })
            .unzip();
        let held: Vec<&str> = held.iter().map(|(item, _)| item.as_str()).collect();
        let write = async {
            if self.has_held {
                let still_held: foldhash::HashSet<&str> = held.iter().copied().collect();
                let done = self
                    .items
                    .iter()
                    .map(Id::as_str)
                    .filter(|id| !still_held.contains(id));
                let release = query(include_str!("release.sql")).bind(self.sink.id);
                release
                    .bind(done.collect::<Vec<_>>())
                    .execute(&mut *self.transaction)
                    .await?;
            }
            if !held.is_empty() {
                let hold = query(include_str!("hold.sql"))
                    .bind(self.sink.id)
                    .bind(held);
                hold.bind(reasons)
                    .bind(details)
                    .execute(&mut *self.transaction)
                    .await?;
            }
            Ok(self.transaction.commit().await?)
        };
        self.ledger.database.within(BULK, write).await
    }
}
