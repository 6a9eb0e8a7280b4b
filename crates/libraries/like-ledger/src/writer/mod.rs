//! Applies messages from the ledger queue. Edges, counts, dirty items and positions commit together.

mod copy;
mod edges;
mod effects;
mod rankings;
mod totals;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use like_core::{Entry, Message, Version};
use like_runtime::Config;
use sea_orm::{ActiveValue::Set, IntoActiveModel, prelude::*};
use sqlx::{query, query_scalar};
use tokio::sync::Mutex;

use crate::{
    Pool, Result, Transaction, actions,
    database::{DURABLE, SHORT},
    entities::set_aside,
    partitions::lock_partitions,
    sinks,
    values::column,
};
use effects::{Count, Effects};

const UNIQUE_VIOLATION: &str = "23505";
const SET_ASIDE_KEPT: i64 = 1000;
const SET_ASIDE_BYTES: usize = 64 << 10;

/// Writes the ledger queue's messages to Postgres.
#[derive(Clone)]
pub struct LedgerWriter {
    pool: Pool,
    /// The configured actions that have `max_per_user`.
    capped: Arc<[i32]>,
    promoted: Arc<Mutex<totals::PromotedUsers>>,
}

impl LedgerWriter {
    pub(crate) fn new(pool: Pool, config: &Config) -> Self {
        Self {
            pool,
            capped: actions::capped(config),
            promoted: Arc::default(),
        }
    }

    /// Applies the writes in these messages that are next in their partition, and skips the rest.
    ///
    /// Postgres itself cancels a statement after `statement_limit`, well before we stop waiting, so
    /// that an abandoned transaction does not keep the partitions locked.
    pub async fn apply(&self, messages: &[Message], statement_limit: Duration) -> Result<()> {
        // The commit is durable, because the messages are acknowledged after it.
        let settings = format!(
            "SET LOCAL statement_timeout = {}; SET LOCAL lock_timeout = '5s'; {DURABLE}",
            statement_limit.as_millis()
        );
        let attempt = async |replace| {
            let apply = self.try_apply(&settings, messages, replace);
            self.pool.within(3 * statement_limit, apply).await
        };
        match attempt(false).await {
            // The log says that these edges are new. Only a manual edit of the ledger can make that
            // wrong, and it must not stop the writer.
            Err(error) if error.code().as_deref() == Some(UNIQUE_VIOLATION) => {
                tracing::warn!(
                    "the ledger already holds an edge that is new to Redis; run `likectl verify`"
                );
                attempt(true).await
            }
            result => result,
        }
    }

    async fn try_apply(&self, settings: &str, messages: &[Message], replace: bool) -> Result<()> {
        let mut tx = self.pool.begin(settings).await?;
        let (before, clock) = lock_partitions(&mut tx).await?;
        let mut partitions = before.clone();
        let mut entries = Vec::new();
        for message in messages {
            if let Some(partition) = partitions.get_mut(usize::from(message.partition)) {
                entries.extend(partition.accept(message, clock));
            }
        }
        let mut capped = register_actions(&mut tx, &entries).await?;
        capped.extend(&*self.capped);
        let mut effects = Effects::of(entries);
        edges::apply(&mut tx, &mut effects, replace).await?;
        edges::add_cap_checks(&mut tx, &effects.added, &capped).await?;
        edges::apply_tally_keys(&mut tx, &effects).await?;
        set_counts(&mut tx, &effects.counts).await?;
        rankings::apply(&mut tx, &effects, clock).await?;
        let mut promoted = self.promoted.lock().await;
        promoted.apply(&mut tx, &effects.deltas).await?;
        let changed = column(&effects.counts, |c| (c.item, Some((c.count, c.version))));
        sinks::mark_dirty(&mut tx, &changed).await?;
        for (partition, old) in partitions.into_iter().zip(before) {
            if partition != old {
                let row = partition.into_active_model().reset_all();
                row.update(&tx).await?;
            }
        }
        tx.commit().await
    }

    /// Stores the start of a message that cannot be applied, for the operator to look at.
    pub async fn set_aside(&self, body: &[u8], reason: &str) -> Result<()> {
        let row = set_aside::ActiveModel {
            reason: Set(reason.into()),
            body: Set(body[..body.len().min(SET_ASIDE_BYTES)].into()),
            ..Default::default()
        };
        let store = self.pool.in_transaction(async |tx| {
            let id = set_aside::Entity::insert(row).exec(tx).await?;
            let old = set_aside::Column::Id.lte(id.last_insert_id - SET_ASIDE_KEPT);
            let delete = set_aside::Entity::delete_many().filter(old);
            Ok(delete.exec(tx).await.map(drop)?)
        });
        self.pool.within(SHORT, store).await
    }
}

/// Adds the actions of these writes to the ledger's list, in case a failover has lost their rows.
/// Jobs would overlook the edges of an unlisted action. Returns those of them that have a cap.
async fn register_actions(tx: &mut Transaction, entries: &[(Version, &Entry)]) -> Result<Vec<i32>> {
    let mut is_tally = BTreeMap::new();
    for (_, Entry { write, .. }) in entries {
        is_tally.insert(&write.item.action, !write.is_toggle());
    }
    if is_tally.is_empty() {
        return Ok(Vec::new());
    }
    let register = query_scalar(include_str!("register_actions.sql"))
        .bind(Vec::from_iter(is_tally.keys().map(|name| name.number())))
        .bind(Vec::from_iter(is_tally.keys().map(|name| name.as_str())))
        .bind(Vec::from_iter(is_tally.into_values()));
    Ok(register.fetch_all(tx.sql()).await?)
}

async fn set_counts(tx: &mut Transaction, counts: &[Count<'_>]) -> Result<()> {
    if !counts.is_empty() {
        let upsert = query(include_str!("set_counts.sql"))
            .bind(column(counts, |count| count.item.action.number()))
            .bind(column(counts, |count| count.item.id.as_str()))
            .bind(column(counts, |count| count.count))
            .bind(column(counts, |count| count.version));
        upsert.execute(tx.sql()).await?;
    }
    Ok(())
}
