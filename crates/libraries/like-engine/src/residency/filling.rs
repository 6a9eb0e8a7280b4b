//! Fills large partial sets in chunks, while they are read and written. The smallest goes first.

use std::{collections::BTreeMap, time::Duration};

use like_core::Item;
use like_redis::{Contents, StoreError};
use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};

use super::{Residency, SMALL_SET, chunked::ChunkedLoad, memory};

/// A set that does not fit in the queue is added again by a later lookup.
const MOST_WAITING: usize = 2048;
/// A fill is abandoned after this many pages in a row were rejected as older than an eviction.
const STALE_PAGES: u32 = 10;
/// How long an abandoned fill waits before it is tried again.
const RETRY_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub struct Fill {
    pub count: i64,
    /// It is worth loading even if the items in use do not fit.
    pub when_crowded: bool,
}

#[derive(Default)]
pub struct FillQueue {
    sets: Mutex<BTreeMap<Item, Fill>>,
    added: Notify,
}

impl FillQueue {
    pub fn add(&self, item: &Item, fill: Fill) {
        let mut sets = self.sets.lock();
        if sets.len() < MOST_WAITING || sets.contains_key(item) {
            sets.insert(item.clone(), fill);
        }
        self.added.notify_one();
    }

    fn take_smallest(&self) -> Option<(Item, Fill)> {
        let mut sets = self.sets.lock();
        let item = sets.iter().min_by_key(|(_, fill)| fill.count)?.0.clone();
        sets.remove_entry(&item)
    }
}

impl Residency {
    pub(super) async fn fill_sets(&self, queue: &FillQueue) -> Result<(), StoreError> {
        let mut abandoned = BTreeMap::<Item, Instant>::new();
        let usual = memory::usual_length(self.config.user_ids);
        loop {
            queue.added.notified().await;
            while let Some((item, fill)) = queue.take_smallest() {
                abandoned.retain(|_, since| since.elapsed() < RETRY_AFTER);
                if abandoned.contains_key(&item) || !self.should_fill(fill, usual) {
                    continue;
                }
                let _permit = self.pools.fill_permit.acquire().await;
                if let Ok(mut load) = ChunkedLoad::begin(&self.epoch, &item).await? {
                    let is_whole = self.copy_members(&item, fill, &mut load).await?;
                    if !is_whole {
                        abandoned.insert(item, Instant::now());
                    }
                    load.end(is_whole).await?;
                }
            }
        }
    }

    fn should_fill(&self, fill: Fill, id_length: usize) -> bool {
        let pressure = self.pressure.lock();
        (fill.when_crowded || !pressure.is_crowded) && !pressure.is_too_large(fill.count, id_length)
    }

    /// False if the set is still partial, in which case requests keep using lookups.
    async fn copy_members(
        &self,
        item: &Item,
        fill: Fill,
        load: &mut ChunkedLoad,
    ) -> Result<bool, StoreError> {
        let (mut after, mut stale) = (String::new(), 0);
        'pages: while stale < STALE_PAGES
            && let Some((page, _)) = self.pools.members_after(&self.epoch, item, &after).await
        {
            let members: Vec<&str> = page.members.iter().collect();
            if members.is_empty() || !self.should_fill(fill, page.members.mean_length()) {
                break;
            }
            load.renew_claim().await?;
            for lines in members.chunks(SMALL_SET as usize) {
                let chunk = Contents {
                    item,
                    count: None,
                    is_tally: false,
                    lines,
                };
                match load.connection.load(page.position, &[chunk]).await {
                    Ok(Some(0)) => return Ok(true),
                    Ok(Some(_)) => (after, stale) = (lines[lines.len() - 1].into(), 0),
                    Err(StoreError::Stale) => {
                        stale += 1;
                        continue 'pages;
                    }
                    // It has been evicted, or does not fit.
                    Ok(None) | Err(StoreError::OutOfMemory) => break 'pages,
                    Err(error) => return Err(error),
                }
            }
        }
        Ok(false)
    }
}
