//! One round of a sink: take its marks, read the latest counts, and put back what must wait.
//!
//! The marks are deleted in a transaction that commits only after the sink has been written, so a
//! round that fails, or whose process dies, leaves them as they were. One round of a sink runs at a
//! time, across all consumers.

use like_core::{ActionName, Item, Version};
use like_events::{Count, Id};
use sqlx::{PgConnection, query, query_as, query_scalar, raw_sql};

use super::{
    MISSING_ROWS_KEPT, Sink, forget_missing,
    marks::{Carried, ITEMS_PER_MARK, merge},
};
use crate::{
    Ledger, LedgerError,
    database::{BULK, Transaction},
    ids::stored_id,
};

/// The version of an item that has no row in `counts`.
const NO_ROW: Version = -1;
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
    /// Takes the marks of about `size` items, and an eighth as many each of the held marks and of a
    /// resend, but no more than `capacity`. `None` if there are none, or if another consumer is at
    /// work on the sink.
    pub async fn claim(
        &self,
        sink: &Sink,
        size: usize,
        capacity: usize,
    ) -> Result<Option<Claim>, LedgerError> {
        let (marks, items) = (
            size.div_ceil(ITEMS_PER_MARK),
            capacity.min(size.div_ceil(8)),
        );
        let claim = self.try_claim(sink, marks as i64, items as i64);
        self.database.within(BULK, claim).await
    }

    async fn try_claim(
        &self,
        sink: &Sink,
        marks: i64,
        items: i64,
    ) -> Result<Option<Claim>, LedgerError> {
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
                .bind(marks)
                .bind(items)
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
    /// Fails if the claim has lapsed. Until then no other round can have had a newer count.
    pub(crate) async fn check(&mut self) -> Result<(), LedgerError> {
        let check = raw_sql("SELECT").execute(&mut *self.transaction);
        let check = async { Ok(check.await.map(drop)?) };
        self.ledger.database.within(BULK, check).await
    }

    /// Each item's count, in order. It fails if the claim has lapsed.
    ///
    /// One that has not changed in this epoch goes as of the epoch's start. It then outranks all
    /// that was sent before, including counts that a restored ledger no longer has. One whose
    /// zero has expired goes as of its partition's position, which outranks its last change.
    pub async fn counts(&mut self) -> Result<Vec<Count>, LedgerError> {
        let unknown = self.items.iter().filter(|_| self.carried.is_none());
        let read = query_as(include_str!("counts.sql"))
            .bind(self.sink.action)
            .bind(unknown.map(Id::as_str).collect::<Vec<_>>())
            .fetch_one(&mut *self.transaction);
        let read = async { Ok(read.await?) };
        type Row = (Vec<i64>, Vec<Version>, String, Vec<Version>, Vec<Version>);
        let (counts, versions, action, epochs, positions): Row =
            self.ledger.database.within(BULK, read).await?;
        let read = || (counts.into_iter().zip(versions).collect(), epochs);
        let (counts, epochs) = self.carried.take().unwrap_or_else(read);
        let action = ActionName::parse(&action).filter(|_| !epochs.is_empty());
        let action = action.ok_or(LedgerError::Corrupt("no such action, or no partition"))?;
        let count = |(id, (count, version)): (Id, Carried)| {
            let action = action.clone();
            let item = Item { action, id };
            let partition = usize::from(item.partition(epochs.len() as u16));
            Count {
                item: item.id,
                count,
                version: match version {
                    NO_ROW => positions[partition],
                    _ => version.max(epochs[partition] - 1),
                },
            }
        };
        Ok(self.items.iter().cloned().zip(counts).map(count).collect())
    }

    /// Clears the marks, except those of the items that are held.
    pub async fn finish(mut self, mut held: Vec<(Id, Hold)>) -> Result<(), LedgerError> {
        // Holding every missing item would cost a row each, only for most to be forgotten below.
        // There is room for all that were held before, and as many new ones to replace them.
        let (mut missing, most_missing) = (0, 2 * MISSING_ROWS_KEPT);
        held.retain(|(_, hold)| {
            missing += usize::from(*hold == Hold::Missing);
            *hold != Hold::Missing || missing <= most_missing
        });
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
            if missing > 0 {
                let step = most_missing as i64;
                forget_missing(&mut self.transaction, Some(self.sink.id), step).await?;
            }
            Ok(self.transaction.commit().await?)
        };
        self.ledger.database.within(BULK, write).await
    }
}
