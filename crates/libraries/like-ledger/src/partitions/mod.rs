//! The ledger's rows for the partitions, and its rules for which messages count and in what order.

use std::time::Duration;

use like_core::{Body, Entry, Message, Version};
use sqlx::{AssertSqlSafe, Row, postgres::PgRow, query, raw_sql};
use uuid::Uuid;

pub use crate::entities::partition::Model as Partition;
use crate::{
    Pool, Result, Transaction,
    database::{DURABLE, READ_COMMITTED, SHORT},
    values::all_by_name,
};

/// Identifies one run of one Postgres server with one copy of the ledger. Within an incarnation no
/// commit is ever lost. A new one means that the ledger may have gone back in time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Incarnation(pub i64);

impl Partition {
    /// A partition that has never been opened.
    pub fn new(id: u16) -> Self {
        Self {
            id: id as i16,
            ..Self::default()
        }
    }

    /// Whether the ledger has skipped some of this epoch's writes. Skipping clears the token, which
    /// every other epoch with writes has.
    pub fn has_skipped_writes(&self) -> bool {
        self.token.is_none()
    }

    /// Takes one message, and returns those of its entries that are next, with their versions.
    ///
    /// `clock` is Postgres's time in microseconds.
    pub fn accept<'m>(
        &mut self,
        message: &'m Message,
        clock: i64,
    ) -> impl Iterator<Item = (Version, &'m Entry)> + use<'m> {
        let next = self.position + 1;
        let mut fresh: &[Entry] = &[];
        match &message.body {
            _ if message.epoch != self.epoch => {}
            Body::Log { run, first, .. } if *first > next => self.gap_run = Some(*run),
            Body::Log { first, entries, .. } => {
                fresh = entries.get((next - first) as usize..).unwrap_or_default();
                self.position += fresh.len() as i64;
                self.applied += fresh.len() as i64;
            }
            Body::Close => self.open = false,
            Body::Open { .. } if self.open => {}
            Body::Open { token } => {
                // The new epoch is above every version so far, even if the last one had no writes.
                self.epoch = clock.max(next + 1);
                self.position = self.epoch - 1;
                self.open = true;
                self.token = Some(Uuid::from_u128(*token));
            }
        }
        (next..).zip(fresh)
    }
}

/// Whether there is a position for every partition, and each is at or past the partition's head.
pub(crate) fn have_reached(positions: &[Version], heads: &[Version]) -> bool {
    positions.len() == heads.len() && positions.iter().zip(heads).all(|(at, head)| at >= head)
}

/// Locks every partition, which makes this transaction the only writer of edges and counts. It also
/// returns Postgres's clock, in microseconds.
pub(crate) async fn lock_partitions(tx: &mut Transaction) -> Result<(Vec<Partition>, i64)> {
    let rows = query(include_str!("lock.sql")).fetch_all(tx.sql()).await?;
    let last = rows.last().ok_or(sqlx::Error::RowNotFound)?;
    let clock = last.try_get("clock")?;
    Ok((all_by_name(rows)?, clock))
}

/// Reads the partitions' epochs and positions.
#[derive(Clone)]
pub struct PartitionStore(pub(crate) Pool);

impl PartitionStore {
    /// Every partition, in order. This also works on a ledger with pending migrations.
    pub async fn all(&self, limit: Duration) -> Result<Vec<Partition>> {
        all_by_name(self.read(limit, "*").await?)
    }

    /// Every partition in order and, if there are any, the incarnation in which they were read.
    pub async fn poll(&self, limit: Duration) -> Result<(Vec<Partition>, Option<Incarnation>)> {
        let rows = self.read(limit, "incarnation(), *").await?;
        let incarnation = rows.first().map(|row| row.try_get(0)).transpose()?;
        Ok((all_by_name(rows)?, incarnation.map(Incarnation)))
    }

    /// A partition's epoch, or `None` if Postgres is unreachable or there is no such partition.
    pub async fn epoch_of(&self, partition: u16) -> Option<Version> {
        let rows = self.all(SHORT).await.ok()?;
        Some(rows.get(usize::from(partition))?.epoch)
    }

    /// Takes one round trip. `READ WRITE` makes it fail on a standby, whose rows may be out of date.
    async fn read(&self, limit: Duration, columns: &str) -> Result<Vec<PgRow>> {
        let timeout = format!("SET LOCAL statement_timeout = {}", limit.as_millis());
        let statements = format!(
            "{READ_COMMITTED} READ WRITE; {}; SELECT {columns} FROM partitions ORDER BY id",
            self.0.settings(&timeout)
        );
        let read = async {
            let pool = self.0.database.pool().await?;
            Ok(raw_sql(AssertSqlSafe(statements)).fetch_all(&pool).await?)
        };
        self.0.within(limit, read).await
    }

    /// Skips a partition's writes up to a version of an epoch, unless the ledger has come that far.
    /// The epoch is left closing, so later writes are applied and then a new epoch opens.
    pub async fn skip_lost_writes(
        &self,
        partition: u16,
        epoch: Version,
        through: Version,
    ) -> Result<()> {
        let skip = query(include_str!("skip_lost_writes.sql")).bind(partition as i16);
        let skip = skip.bind(epoch).bind(through);
        self.0.run_with(DURABLE, skip).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use like_core::{ActionName, Item, Write};
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const EPOCH: Version = 1000;

    fn message(epoch: Version, body: Body) -> Message {
        Message {
            partition: 0,
            epoch,
            body,
        }
    }

    /// Each entry's count is its own version, so that a test can tell which one it got.
    fn log(first: Version, length: i64) -> Message {
        let entry = |version| Entry {
            write: Write::toggle(
                Item {
                    action: ActionName::new("post", "like"),
                    id: "1".parse().unwrap(),
                },
                "7".parse().unwrap(),
                true,
            ),
            changed: true,
            count: version,
            at: 0,
        };
        let entries = (first..first + length).map(entry).collect();
        message(
            EPOCH,
            Body::Log {
                run: first,
                first,
                entries,
            },
        )
    }

    fn opened() -> Partition {
        let mut partition = Partition::new(0);
        assert_eq!(
            partition
                .accept(&message(0, Body::Open { token: 1 }), EPOCH)
                .count(),
            0
        );
        partition
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_deliveries_apply_each_version_once_and_in_order(
            deliveries in prop::collection::vec((0..30i64, 0..12i64), 0..60)
        ) {
            let mut partition = opened();
            let mut applied = Vec::new();
            for (offset, length) in deliveries {
                let (first, next) = (EPOCH + offset, partition.position + 1);
                let message = log(first, length);
                applied.extend(partition.accept(&message, 0).map(|(version, e)| (version, e.count)));
                if first > next {
                    prop_assert_eq!((partition.gap_run, partition.position + 1), (Some(first), next));
                } else {
                    prop_assert_eq!(partition.position + 1, next.max(first + length));
                }
            }
            let expected: Vec<_> = (EPOCH..=partition.position).map(|v| (v, v)).collect();
            prop_assert_eq!(partition.applied, expected.len() as i64);
            prop_assert_eq!(applied, expected);
        }
    }

    #[test]
    fn a_closing_epoch_takes_writes_and_a_closed_one_does_not() {
        let mut partition = opened();
        let mut taken = |message| partition.accept(&message, 0).count();
        assert_eq!(taken(message(EPOCH, Body::Open { token: 2 })), 0);
        assert_eq!(taken(message(EPOCH, Body::Close)), 0);
        assert_eq!(taken(log(EPOCH, 3)), 3);
        assert_eq!(taken(message(EPOCH, Body::Open { token: 3 })), 0);
        assert_eq!(taken(log(EPOCH + 3, 3)), 0);
        assert_eq!(partition.token, Some(Uuid::from_u128(3)));
        assert!(
            partition.epoch > EPOCH + 2,
            "a clock that went back must not reuse a version"
        );
    }
}
