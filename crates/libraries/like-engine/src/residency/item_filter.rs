//! Builds the item filter: a Bloom filter in Redis of the items that have a count. An item that is not
//! in it is known to be empty, and is read and written without a lookup.
//!
//! Each instance builds the filters of the partitions whose lease it holds, in one pass over the ledger.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, ensure};
use like_core::partition_of;
use like_ledger::{BatchSize, ItemPage, ItemStore};
use like_redis::{ItemFilterBuilder, StoreError};
use like_runtime::telemetry::Task;
use tokio::time::{Instant, sleep};

use super::Residency;
use crate::epoch::{Epoch, Urgency};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);
const SIZE_EVERY: Duration = Duration::from_secs(60);
const CATCH_UP: Duration = Duration::from_secs(60);
static ITEMS_PER_PAGE: BatchSize = BatchSize::new(2500, 20_000, Duration::from_secs(2));
/// In bytes, for all partitions together. Storing the largest blocks Redis for some milliseconds.
const SMALLEST: usize = 256 << 10;
const LARGEST: usize = 8 << 20;
/// At this size, about one new item in 250 is taken for a cold one.
const BYTES_PER_ITEM: usize = 4;
/// With more items than this for each byte, most new items would be taken for cold ones.
const MOST_ITEMS_PER_BYTE: usize = 4;
const SHARE_OF_REDIS: u64 = 64;

/// The bytes of all filters together, or `None` if there are too many items for one to help.
fn size(items: usize, memory_limit: u64) -> Option<usize> {
    let largest = match memory_limit {
        0 => LARGEST,
        limit => LARGEST.min((limit / SHARE_OF_REDIS) as usize),
    };
    let size = (BYTES_PER_ITEM * items).next_power_of_two();
    let size = size.max(SMALLEST).min(largest);
    (items <= size * MOST_ITEMS_PER_BYTE).then_some(size)
}

/// The filters that are being built, by partition.
type Building = BTreeMap<u16, (Epoch, ItemFilterBuilder)>;

/// `leased` lists the open partitions whose lease this instance holds.
pub async fn build_item_filters(ledger: &ItemStore, leased: impl Fn() -> Vec<Residency>) {
    let task = Task::periodic("roster", "listing the items that have a count");
    let mut estimate = None;
    loop {
        sleep(LOOK_EVERY).await;
        let result = build(ledger, leased(), &task, &mut estimate).await;
        match &result {
            // The partition's supervisor reports what is wrong with Redis.
            Err(error) if !error.is::<StoreError>() => task.failed(error),
            _ => task.idle(),
        }
        if result.is_err() {
            sleep(RETRY).await;
        }
    }
}

/// Builds the filters that are missing or too small. `estimate` caches the number of items.
async fn build(
    ledger: &ItemStore,
    leased: Vec<Residency>,
    task: &Task,
    estimate: &mut Option<(usize, Instant)>,
) -> Result<()> {
    let Some(first) = leased.first().filter(|one| !one.epoch.gate.is_away()) else {
        return Ok(());
    };
    let partitions = first.config.partitions;
    let (items, _) = match estimate.filter(|(_, at)| at.elapsed() < SIZE_EVERY) {
        Some(cached) => cached,
        None => *estimate.insert((ledger.estimate_count().await?, Instant::now())),
    };
    let mut building = Building::new();
    for one in leased {
        let (epoch, pressure) = (one.epoch, *one.pressure.lock());
        let Some(size) = size(items, pressure.limit).filter(|_| !pressure.is_tight) else {
            continue;
        };
        let size = size.div_ceil(partitions.into());
        let mut connection = epoch.store.connection().await?;
        if connection.item_filter_size().await? < Some(size) {
            let filter = connection.begin_item_filter(size, rand::random()).await?;
            building.insert(epoch.partition, (epoch, filter));
        }
    }
    let give_up = Instant::now() + CATCH_UP;
    for (epoch, filter) in building.values() {
        let wait = || epoch.wait_for_ledger(filter.begun_at, LOOK_EVERY, Urgency::Background);
        while wait().await.is_err() {
            ensure!(Instant::now() < give_up, "the ledger is behind");
            task.idle();
        }
    }
    if !building.is_empty() {
        add_items(ledger, partitions, task, &mut building).await?;
    }
    for (epoch, filter) in building.into_values() {
        epoch
            .store
            .connection()
            .await?
            .finish_item_filter(filter)
            .await?;
    }
    Ok(())
}

async fn add_items(
    ledger: &ItemStore,
    partitions: u16,
    task: &Task,
    building: &mut Building,
) -> Result<()> {
    let mut page = ItemPage::default();
    loop {
        let started = Instant::now();
        let limit = ITEMS_PER_PAGE.get();
        let next = ledger.page_after(&page, limit);
        page = ITEMS_PER_PAGE.measure(limit, next).await?;
        task.progressed();
        // A ledger that has been restored meanwhile may lack items until the outbox is sent again.
        building.retain(|partition, (epoch, filter)| {
            let read_at = page.partitions.get(usize::from(*partition));
            read_at.is_some_and(|&(id, at)| id == epoch.id && at >= filter.begun_at)
        });
        if building.is_empty() || page.items().next().is_none() {
            return Ok(());
        }
        for (action, id) in page.items() {
            let partition = partition_of(action, id, partitions);
            if let Some((_, filter)) = building.get_mut(&partition) {
                filter.add(action, id);
            }
        }
        // This leaves Postgres to the lookups, of which a new epoch has many.
        sleep(2 * started.elapsed()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_grows_with_the_ledger_until_it_would_not_fit_or_not_help() {
        let sizes = [0, 100_000, 30_000_000, 40_000_000].map(|items| size(items, 0));
        assert_eq!(
            sizes,
            [Some(SMALLEST), Some(512 << 10), Some(LARGEST), None]
        );
        let in_small_redis = [0, 1_000_000].map(|items| size(items, 8 << 20));
        assert_eq!(in_small_redis, [Some(128 << 10), None]);
    }
}
