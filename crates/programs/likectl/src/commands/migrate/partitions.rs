//! Changing `partitions`. Items move between partitions, so each old one must first have handed
//! everything over, and must never take another write.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures_util::future::try_join_all;
use like_ledger::{Ledger, Partition};
use like_redis::{State, Store, StoreError, Topology};
use like_runtime::Config;

use crate::console::progress;

/// A killed instance's lease lapses in 2 s.
const LAPSE: Duration = Duration::from_secs(3);
/// A running instance takes a free lease within 200 ms.
const FREE_FOR: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(50);
const LEDGER_LIMIT: Duration = Duration::from_secs(5);
const REDIS: &str = "partitions is unchanged; check Redis and redis_url";

/// Returns how many partitions there were, and what is left to do.
pub async fn change(config: &Config, ledger: &Ledger) -> Result<(usize, Vec<String>)> {
    let progress = progress("watching for a like-api that still runs");
    let topology = Topology::new(config)?;
    let before = ledger.partitions.all(LEDGER_LIMIT).await?.len();
    let stores = try_join_all((0..before).map(|id| topology.find(id as u16))).await;
    let stores = stores.context(REDIS)?;
    let installation = ledger.schema.installation().await?;
    for store in &stores {
        let verify = async { store.connection().await?.verify_owner(installation).await };
        verify.await.context(REDIS)?;
    }
    let leased = try_join_all(stores.iter().map(is_in_use)).await;
    if let Some(id) = leased.context(REDIS)?.iter().position(|leased| *leased) {
        bail!(
            "partitions is unchanged: a like-api still holds the lease of partition {id}. Stop \
             writes, run `likectl status --wait`, stop every like-api, and run this again"
        );
    }

    let refuse = |why: &str| {
        format!(
            "partitions is unchanged: {why}. Start both services with partitions = {before} and no \
             writes, run `likectl status --wait`, stop every like-api, and run this again"
        )
    };
    let rows = ledger.partitions.all(LEDGER_LIMIT).await?;
    for (row, store) in rows.iter().zip(&stores) {
        let state = state(store).await.context(REDIS)?;
        if let Some(why) = undrained(row, &state) {
            bail!(refuse(&format!("partition {} {why}", row.id)));
        }
    }
    // A paused instance holds no lease but may wake up. A sealed epoch refuses its writes.
    let moved = || refuse("something is still writing");
    for (row, store) in rows.iter().zip(&stores).filter(|(row, _)| was_opened(row)) {
        let epoch = store.at(row.epoch);
        let end_epoch = async { epoch.connection().await?.end_epoch(row.position).await };
        ensure!(end_epoch.await.with_context(moved)?, moved());
    }
    let changed = ledger.schema.repartition(config, &rows).await;
    let unknown = "the change may not have been made; run this again to find out";
    ensure!(changed.context(unknown)?, moved());

    // Until a standby has the change, a failover needs the old outboxes.
    progress.set_message("waiting for failover_margin");
    let has_held = ledger
        .schema
        .wait_for_standbys(config.failover_margin)
        .await;
    let doubt = "Postgres has restarted or failed over; run this again to find out what it has";
    ensure!(has_held.context(doubt)?, doubt);

    progress.set_message("removing the old partitions from Redis");
    let mut notes = Vec::new();
    for (id, store) in stores.iter().enumerate() {
        if let Err(error) = remove(store).await {
            notes.push(format!(
                "keys that start with {}:{{{id}}}: are left in Redis ({error}). They only take \
                 memory, and may be deleted while no like-api runs",
                config.namespace
            ));
        }
    }
    Ok((before, notes))
}

async fn state(store: &Store) -> Result<State, StoreError> {
    store.connection().await?.state().await
}

/// Watches the lease until it has been free for a while, or is held for longer than a dead
/// instance could hold it.
async fn is_in_use(store: &Store) -> Result<bool, StoreError> {
    let mut connection = store.connection().await?;
    let started = Instant::now();
    let mut free_since = started;
    while free_since.elapsed() < FREE_FOR {
        if connection.is_leased().await? {
            if started.elapsed() > LAPSE {
                return Ok(true);
            }
            free_since = Instant::now();
        }
        tokio::time::sleep(POLL).await;
    }
    Ok(false)
}

fn was_opened(row: &Partition) -> bool {
    row.token.is_some()
}

/// Why the ledger and the subscribers may lack something of this partition.
fn undrained(row: &Partition, redis: &State) -> Option<String> {
    if !was_opened(row) && redis.head <= row.position {
        None
    } else if !(row.open && redis.trusted && redis.epoch == row.epoch) {
        Some("is between epochs, so writes may still be on their way to the ledger".into())
    } else if redis.head != row.position {
        let (head, position) = (redis.head, row.position);
        Some(format!(
            "has writes through version {head} in Redis, but through {position} in the ledger"
        ))
    } else if redis.events < redis.head {
        Some("has .changed events that RabbitMQ has not answered".into())
    } else {
        None
    }
}

/// If an instance has already started with the new value, it removes the old keys itself.
async fn remove(store: &Store) -> Result<(), StoreError> {
    let mut connection = store.connection().await?;
    if !connection.is_leased().await? {
        connection.remove_partition().await?;
    }
    Ok(())
}
