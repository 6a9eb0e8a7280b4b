//! Applies messages from the ledger queue. Edges, counts, marks and positions commit together.

mod copy;
mod edges;
mod effects;
mod tallies;

use std::time::Duration;

use like_core::Message;
use sqlx::{PgConnection, query, query_as};
use uuid::Uuid;

use crate::{
    Ledger, LedgerError, Partition, actions, database::DURABLE, ids::numbers, rankings, sinks,
};
pub(crate) use copy::time_of;
pub(crate) use effects::{Effects, Move};

const UNIQUE_VIOLATION: &str = "23505";

impl Ledger {
    /// Applies what is next among these messages, and skips the rest.
    ///
    /// Postgres itself cancels a statement after `statement_limit`, well before we stop waiting, so
    /// that an abandoned transaction does not keep the partitions locked.
    pub async fn apply(
        &self,
        messages: &[Message],
        statement_limit: Duration,
    ) -> Result<(), LedgerError> {
        // Messages are acked on this commit.
        let settings = format!(
            "{}; SET LOCAL statement_timeout = {}; SET LOCAL lock_timeout = '5s'; {DURABLE}",
            self.settings,
            statement_limit.as_millis()
        );
        let attempt = async |replace| {
            let apply = self.try_apply(&settings, messages, replace);
            self.database.within(3 * statement_limit, apply).await
        };
        match attempt(false).await {
            // The log says that these edges are new. Only an edit by hand can make it wrong, and
            // that must not stop the ledger.
            Err(error) if error.code().as_deref() == Some(UNIQUE_VIOLATION) => {
                tracing::warn!(
                    "the ledger already holds an edge that is new to Redis; run `likectl verify`"
                );
                attempt(true).await
            }
            result => result,
        }
    }

    async fn try_apply(
        &self,
        settings: &str,
        messages: &[Message],
        replace: bool,
    ) -> Result<(), LedgerError> {
        let mut transaction = self.database.begin(settings).await?;
        let (before, clock) = lock_partitions(&mut transaction).await?;
        let mut partitions = before.clone();
        let mut entries = Vec::new();
        for message in messages {
            if let Some(partition) = partitions.get_mut(usize::from(message.partition)) {
                entries.extend(partition.accept(message, clock));
            }
        }
        let written = entries.iter().map(|(_, entry)| *entry);
        let mut capped = actions::list_written(&mut transaction, written).await?;
        capped.extend(numbers(&self.capped));
        let mut effects = Effects::of(entries);
        edges::apply(&mut transaction, &mut effects, replace).await?;
        edges::note_for_caps(&mut transaction, &effects.added, &capped).await?;
        tallies::apply(&mut transaction, &effects).await?;
        set_counts(&mut transaction, &effects).await?;
        rankings::keep_up(&mut transaction, &effects, clock).await?;
        let mut promoted = self.promoted.lock().await;
        promoted.keep_up(&mut transaction, &effects.moves).await?;
        let changed = column(&effects.counts, |c| (c.item, Some((c.count, c.version))));
        sinks::mark(&mut transaction, &changed).await?;
        for (partition, _) in partitions
            .iter()
            .zip(&before)
            .filter(|(new, old)| new != old)
        {
            save_partition(&mut transaction, partition).await?;
        }
        Ok(transaction.commit().await?)
    }
}

/// Locks every partition, and reads the clock. Whoever holds these locks is the only writer.
pub(crate) async fn lock_partitions(
    connection: &mut PgConnection,
) -> sqlx::Result<(Vec<Partition>, i64)> {
    type Row = (i16, i64, bool, Option<Uuid>, i64, i64, Option<i64>, i64);
    let rows: Vec<Row> = query_as(include_str!("lock_partitions.sql"))
        .fetch_all(connection)
        .await?;
    let clock = rows.last().ok_or(sqlx::Error::RowNotFound)?.7;
    let partitions = rows.into_iter().map(
        |(id, epoch, open, token, position, applied, gap_run, _)| Partition {
            id,
            epoch,
            open,
            token,
            position,
            applied,
            gap_run,
        },
    );
    Ok((partitions.collect(), clock))
}

async fn save_partition(connection: &mut PgConnection, row: &Partition) -> sqlx::Result<()> {
    let update = "UPDATE partitions SET (epoch, open, token, position, applied, gap_run) \
                  = ($2, $3, $4, $5, $6, $7) WHERE id = $1";
    let update = query(update)
        .bind(row.id)
        .bind(row.epoch)
        .bind(row.open)
        .bind(row.token);
    let update = update
        .bind(row.position)
        .bind(row.applied)
        .bind(row.gap_run);
    update.execute(connection).await.map(drop)
}

fn column<'a, R, T>(rows: &'a [R], field: impl Fn(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

async fn set_counts(connection: &mut PgConnection, effects: &Effects<'_>) -> sqlx::Result<()> {
    let counts = &effects.counts;
    if counts.is_empty() {
        return Ok(());
    }
    query(include_str!("set_counts.sql"))
        .bind(column(counts, |count| count.item.action.number()))
        .bind(column(counts, |count| count.item.id.as_str()))
        .bind(column(counts, |count| count.count))
        .bind(column(counts, |count| count.version))
        .execute(connection)
        .await
        .map(drop)
}
