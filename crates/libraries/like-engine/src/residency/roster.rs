//! Keeps a whole roster of the right size for each partition whose lease this instance holds. One
//! reading of the ledger serves them all.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use like_core::partition_of;
use like_ledger::{BatchSize, Roll};
use like_redis::{Roster, StoreError};
use like_runtime::telemetry::Task;
use tokio::time::{Instant, sleep};

use crate::{instance::Instance, likes::Engine, serving::Serving};

const LOOK_EVERY: Duration = Duration::from_millis(200);
const RETRY: Duration = Duration::from_secs(5);
const SIZE_EVERY: Duration = Duration::from_secs(60);
const CATCH_UP: Duration = Duration::from_secs(60);
static ITEMS_PER_PAGE: BatchSize = BatchSize::new(2500, 20_000, Duration::from_secs(2));
/// In bytes, for all partitions together. To add the largest holds Redis for some milliseconds.
const SMALLEST: usize = 256 << 10;
const LARGEST: usize = 8 << 20;
/// At this size, about one new item in 250 is taken for a cold one.
const BYTES_PER_ITEM: usize = 4;
/// With more items than this for each byte, most new ones would be.
const MOST_ITEMS_PER_BYTE: usize = 4;
const SHARE_OF_REDIS: u64 = 64;

/// The bytes of all rosters together, or `None` if there are too many items for one to help.
fn size(items: usize, memory_limit: u64) -> Option<usize> {
    let largest = match memory_limit {
        0 => LARGEST,
        limit => LARGEST.min((limit / SHARE_OF_REDIS) as usize),
    };
    let size = (BYTES_PER_ITEM * items).next_power_of_two();
    let size = size.max(SMALLEST).min(largest);
    (items <= size * MOST_ITEMS_PER_BYTE).then_some(size)
}

pub async fn keep_rosters(likes: &Engine) {
    let task = Task::periodic("roster", "listing the items that have a count");
    let mut items = None;
    loop {
        sleep(LOOK_EVERY).await;
        match keep(likes, &task, &mut items).await {
            Ok(()) => task.idle(),
            // The partition's supervisor tells what is wrong with Redis.
            Err(error) if error.is::<StoreError>() => {
                task.idle();
                sleep(RETRY).await;
            }
            Err(error) => {
                task.failed(error);
                sleep(RETRY).await;
            }
        }
    }
}

/// `counted` is how many items the ledger had at most, and when.
async fn keep(likes: &Engine, task: &Task, counted: &mut Option<(usize, Instant)>) -> Result<()> {
    let instance = &likes.instance;
    if instance.gate.is_away() {
        return Ok(());
    }
    let items = match counted.filter(|(_, at)| at.elapsed() < SIZE_EVERY) {
        Some((items, _)) => items,
        None => {
            let items = instance.ledger.most_items().await?;
            counted.insert((items, Instant::now())).0
        }
    };
    let partitions = likes.partitions();
    let ours = partitions.iter().filter(|one| one.holds_lease());
    let mut begun = Begun::new();
    for serving in ours.filter_map(|partition| partition.serving().ok()) {
        let Some(size) = size(items, serving.memory_limit()).filter(|_| !serving.is_tight()) else {
            continue;
        };
        let size = size.div_ceil(partitions.len());
        let mut session = serving.store.session().await?;
        if session.roster_size().await? < Some(size) {
            let roster = session.begin_roster(size, rand::random()).await?;
            begun.insert(serving.partition, (serving, roster));
        }
    }
    if begun.is_empty() {
        return Ok(());
    }
    add_the_ledgers_items(instance, task, &mut begun).await?;
    for (serving, roster) in begun.into_values() {
        serving.store.session().await?.finish_roster(roster).await?;
    }
    Ok(())
}

type Begun = BTreeMap<u16, (Arc<Serving>, Roster)>;

async fn add_the_ledgers_items(instance: &Instance, task: &Task, begun: &mut Begun) -> Result<()> {
    let give_up = Instant::now() + CATCH_UP;
    let is_behind = |(serving, roster): &(Arc<Serving>, Roster)| {
        let row = instance.gate.partition(serving.partition);
        row.is_some_and(|row| row.position < roster.begun_at)
    };
    while begun.values().any(is_behind) {
        ensure!(Instant::now() < give_up, "the ledger is behind");
        task.idle();
        sleep(LOOK_EVERY).await;
    }
    let mut page = Roll::default();
    loop {
        let started = Instant::now();
        let limit = ITEMS_PER_PAGE.get();
        let next = instance.ledger.roll_after(&page, limit);
        page = ITEMS_PER_PAGE.measure(limit, next).await?;
        task.progressed();
        // A ledger that has been restored meanwhile may lack items, which the outbox brings back.
        begun.retain(|partition, (serving, roster)| {
            let read_at = page.partitions.get(usize::from(*partition));
            read_at.is_some_and(|&(epoch, at)| epoch == serving.epoch && at >= roster.begun_at)
        });
        if begun.is_empty() || page.items().next().is_none() {
            return Ok(());
        }
        for (action, id) in page.items() {
            let partition = partition_of(action, id, instance.config.partitions);
            if let Some((_, roster)) = begun.get_mut(&partition) {
                roster.add(action, id);
            }
        }
        // A new epoch has all its items to load too, and requests wait for those.
        sleep(2 * started.elapsed()).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_roster_grows_with_the_ledger_until_it_would_not_fit_or_not_help() {
        let sizes = [0, 100_000, 30_000_000, 40_000_000].map(|items| size(items, 0));
        assert_eq!(
            sizes,
            [Some(SMALLEST), Some(512 << 10), Some(LARGEST), None]
        );
        let in_small_redis = [0, 1_000_000].map(|items| size(items, 8 << 20));
        assert_eq!(in_small_redis, [Some(128 << 10), None]);
    }
}
