//! One round of a sink: claim its dirty items, read their counts, and defer those that must wait.
//!
//! The dirty items are deleted in a transaction that commits only after the sink has been written.
//! If the round fails or its process dies, they stay dirty. Across all consumers, only one round of
//! a sink runs at a time.

use foldhash::HashSet;
use like_core::{ActionName, Item, Version};
use like_events::{Count, Id};
use sqlx::{query, query_as, query_scalar, raw_sql};

use super::dirty::{ITEMS_PER_BATCH, VersionedCount, merge};
use super::{Sink, SinkStore};
use crate::{
    LedgerError, Pool, Result, Transaction,
    database::BULK,
    values::{column, stored_id, texts},
};

/// How many items without a row each column keeps retrying. The sweep finds the rows of the others.
pub const MISSING_ROWS_KEPT: usize = 1000;
/// The version of an item that has no row in `counts`.
const NO_ROW: Version = -1;
/// The transaction is idle while the sink is written. Losing its commit only repeats the round.
const SETTINGS: &str =
    "SET LOCAL idle_in_transaction_session_timeout = '15s'; SET LOCAL synchronous_commit = off";

/// Why an item is deferred to a later round.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RetryReason {
    /// Its row is locked, or the round ran out of time.
    Waiting,
    /// It has no row.
    Missing,
    /// Its row refused the count, with this message.
    Unwritable(String),
}

impl RetryReason {
    /// The columns `reason` and `detail` of `held_marks`.
    fn stored(&self) -> (&str, Option<&str>) {
        match self {
            Self::Waiting => ("waiting", None),
            Self::Missing => ("missing", None),
            Self::Unwritable(detail) => ("unwritable", Some(detail)),
        }
    }
}

pub struct Claim {
    pool: Pool,
    tx: Transaction,
    sink: Sink,
    has_deferred: bool,
    /// The counts that came with the dirty items, and the partitions' epochs at that time. Every
    /// change marks its item dirty, so these counts are the latest if the round took every batch.
    known_counts: Option<(Vec<VersionedCount>, Vec<Version>)>,
    /// Sorted, without duplicates.
    pub items: Vec<Id>,
    /// There were more dirty items than a round takes.
    pub more: bool,
}

/// Takes a sink's lock for the rest of the transaction, unless someone else has it.
pub(crate) async fn try_lock(tx: &mut Transaction, sink: i32) -> Result<bool> {
    let lock = "SELECT pg_try_advisory_xact_lock(hashtext(current_schema()), $1)";
    Ok(query_scalar(lock).bind(sink).fetch_one(tx.sql()).await?)
}

/// Stops retrying old items that have no row, for one sink or for all. Returns how many it dropped.
pub(crate) async fn forget_missing(
    tx: &mut Transaction,
    sink: Option<i32>,
    limit: i64,
) -> Result<u64> {
    let forget = query(include_str!("forget_missing.sql")).bind(sink);
    let forget = forget.bind(MISSING_ROWS_KEPT as i64).bind(limit);
    Ok(forget.execute(tx.sql()).await?.rows_affected())
}

impl SinkStore {
    /// Claims about `size` dirty items. It also takes deferred items and items of a resend: of each an
    /// eighth as many, but at most `capacity`. `None` means that there is nothing to send, or that
    /// another consumer is working on the sink.
    pub async fn claim(&self, sink: &Sink, size: usize, capacity: usize) -> Result<Option<Claim>> {
        let take = query_as(include_str!("claim.sql"))
            .bind(sink.id)
            .bind(size.div_ceil(ITEMS_PER_BATCH) as i64)
            .bind(capacity.min(size.div_ceil(8)) as i64);
        let claim = async {
            let mut tx = self.0.begin(SETTINGS).await?;
            if !try_lock(&mut tx, sink.id).await? {
                return Ok(None);
            }
            let (lines, counts, epochs, more, has_deferred): (String, Vec<u8>, _, bool, _) =
                take.fetch_one(tx.sql()).await?;
            let (items, counts) = merge(&lines, &counts);
            if items.is_empty() {
                return tx.commit().await.map(|()| None);
            }
            Ok(Some(Claim {
                pool: self.0.clone(),
                tx,
                sink: sink.clone(),
                has_deferred,
                known_counts: counts.filter(|_| !more).map(|counts| (counts, epochs)),
                items: items.into_iter().map(stored_id).collect::<Result<_>>()?,
                more,
            }))
        };
        self.0.within(BULK, claim).await
    }
}

impl Claim {
    /// Fails if the claim has expired. While it holds, no other round can have sent a newer count.
    pub(crate) async fn check(&mut self) -> Result<()> {
        let check = async { Ok(raw_sql("SELECT").execute(self.tx.sql()).await?) };
        self.pool.within(BULK, check).await.map(drop)
    }

    /// Each item's count, in order. It fails if the claim has expired.
    ///
    /// An item that has not changed in this epoch gets the version of the epoch's start. That is above
    /// all that was sent before, including counts that a restored ledger no longer has. An item whose
    /// zero count has expired gets its partition's position, which is above its last change.
    pub async fn counts(&mut self) -> Result<Vec<Count>> {
        let unknown = self.items.iter().filter(|_| self.known_counts.is_none());
        let read = query_as(include_str!("counts.sql")).bind(self.sink.action);
        let read = read.bind(unknown.map(Id::as_str).collect::<Vec<_>>());
        let read = async { Ok(read.fetch_one(self.tx.sql()).await?) };
        type Row = (Vec<i64>, Vec<Version>, String, Vec<Version>, Vec<Version>);
        let (counts, versions, action, epochs, positions): Row =
            self.pool.within(BULK, read).await?;
        let read = || (counts.into_iter().zip(versions).collect(), epochs);
        let (counts, epochs) = self.known_counts.take().unwrap_or_else(read);
        let action = ActionName::parse(&action).filter(|_| !epochs.is_empty());
        let action = action.ok_or(LedgerError::Corrupt("no such action, or no partition"))?;
        let count = |(id, (count, version)): (Id, VersionedCount)| {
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

    /// Ends the round. The claimed items become clean, except the `deferred` ones.
    pub async fn finish(self, mut deferred: Vec<(Id, RetryReason)>) -> Result<()> {
        // Deferring every missing item would cost a row each, and most would be dropped again below.
        // This limit leaves room for all that were deferred before, and for as many new ones.
        let (mut missing, most_missing) = (0, 2 * MISSING_ROWS_KEPT);
        deferred.retain(|(_, reason)| {
            missing += usize::from(*reason == RetryReason::Missing);
            *reason != RetryReason::Missing || missing <= most_missing
        });
        let (mut tx, sink) = (self.tx, self.sink.id);
        let ids = column(&deferred, |(item, _)| item.as_str());
        let write = async {
            if self.has_deferred {
                let (mut done, waiting) = (texts(&self.items), HashSet::from_iter(&ids));
                done.retain(|id| !waiting.contains(id));
                let delete = query(include_str!("delete_deferred.sql")).bind(sink);
                delete.bind(done).execute(tx.sql()).await?;
            }
            if !deferred.is_empty() {
                let defer = (query(include_str!("defer.sql")).bind(sink).bind(&ids))
                    .bind(column(&deferred, |(_, reason)| reason.stored().0))
                    .bind(column(&deferred, |(_, reason)| reason.stored().1));
                defer.execute(tx.sql()).await?;
            }
            if missing > 0 {
                forget_missing(&mut tx, Some(sink), most_missing as i64).await?;
            }
            tx.commit().await
        };
        self.pool.within(BULK, write).await
    }
}
