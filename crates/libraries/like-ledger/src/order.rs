//! The ledger's rules for a partition: which messages count, and in what order.

use std::time::Duration;

use like_core::{Body, Entry, Message, Version};
use sea_orm::FromQueryResult;
use sqlx::{AssertSqlSafe, Row, postgres::PgRow, query, raw_sql};
use uuid::Uuid;

pub use crate::entities::partition::Model as Partition;
use crate::{Incarnation, Ledger, LedgerError, database::READ_COMMITTED};

type Polled = (Vec<Partition>, Option<Incarnation>);

impl Partition {
    /// A partition that has never been opened.
    pub fn new(id: u16) -> Self {
        Self {
            id: id as i16,
            epoch: 0,
            open: false,
            token: None,
            position: 0,
            applied: 0,
            gap_run: None,
        }
    }

    /// Whether the ledger has skipped some of this epoch's writes. No other epoch in which anything was
    /// written lacks a token.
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
                // Above every version so far, and above an epoch in which nothing was written.
                self.epoch = clock.max(next + 1);
                self.position = self.epoch - 1;
                self.open = true;
                self.token = Some(Uuid::from_u128(*token));
            }
        }
        (next..).zip(fresh)
    }
}

impl Ledger {
    /// Every partition, in order. This works before the migrations too.
    pub async fn partitions(&self, limit: Duration) -> Result<Vec<Partition>, LedgerError> {
        Ok(self.read_partitions(limit, "0::bigint").await?.0)
    }

    /// Every partition in order, and the incarnation that they are of unless there are none.
    pub async fn poll(&self, limit: Duration) -> Result<Polled, LedgerError> {
        self.read_partitions(limit, "incarnation()").await
    }

    async fn read_partitions(&self, limit: Duration, beside: &str) -> Result<Polled, LedgerError> {
        // These statements are one transaction. It fails on a standby, whose rows may be old.
        let statements = format!(
            "{READ_COMMITTED} READ WRITE; {}; SET LOCAL statement_timeout = {}; \
             SELECT {beside}, * FROM partitions ORDER BY id",
            self.settings,
            limit.as_millis()
        );
        let read = async {
            let pool = self.database.pool().await?;
            let rows = raw_sql(AssertSqlSafe(statements)).fetch_all(&pool).await?;
            let incarnation = rows.first().map(|row| row.try_get(0)).transpose()?;
            let partition = |row: PgRow| Partition::from_query_result(&row.into(), "");
            let partitions: Result<_, _> = rows.into_iter().map(partition).collect();
            Ok((partitions?, incarnation.map(Incarnation)))
        };
        self.database.within(limit, read).await
    }

    /// Gives up a partition's writes through a version of an epoch, unless the ledger has come that
    /// far. The epoch is left closing, so what follows is applied and then a new one opens.
    pub async fn skip_lost_writes(
        &self,
        partition: u16,
        epoch: Version,
        through: Version,
    ) -> Result<(), LedgerError> {
        let skip = query(include_str!("skip_lost_writes.sql")).bind(partition as i16);
        let skip = skip.bind(epoch).bind(through);
        self.durably(async |to| skip.execute(to).await.map(drop))
            .await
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
