//! Answers each batch of reads with one Redis call. That call also returns the outbox since the
//! previous batch, which keeps the read cache and the last-write index current.

use std::time::{Duration, Instant};

use like_core::{Item, Version};
use like_events::Id;
use like_redis::{Held, StoreError};

use tokio::task::JoinSet;

use super::{
    cache::ReadCache,
    last_write_index::{EdgeEnd, LastWriteIndex},
};
use crate::{
    batch::{Batcher, Request},
    residency::Residency,
};

/// How often reads refresh an item's last-used time in Redis: seldom, unless eviction is near.
const TOUCH_AFTER: Duration = Duration::from_secs(30);
const TOUCH_AFTER_WHEN_TIGHT: Duration = Duration::from_secs(1);

pub struct ReadRequest {
    pub items: Vec<Item>,
    pub user: Option<Id>,
    /// If there are any, the reply's `head` need only include the writes to these ends.
    pub ends: Vec<EdgeEnd>,
}

pub struct ReadReply {
    pub items: Vec<Item>,
    pub readings: Vec<Held>,
    /// The ledger must be at this position or later to answer for what Redis does not hold.
    pub min_position: Version,
    pub head: Version,
}

pub async fn run(
    residency: Residency,
    mut batcher: Batcher<ReadRequest, ReadReply>,
) -> Result<(), StoreError> {
    let (epoch, config) = (&residency.epoch, &residency.config);
    let mut connection = epoch.store.connection().await?;
    let partitions = config.partitions;
    let mut cache = ReadCache::new(partitions, usize::from(config.filters_mb) << 20);
    let (mut scans, mut index) = (JoinSet::new(), None::<LastWriteIndex>);
    while let Some(batch) = batcher.next(|body| body.items.len()).await {
        let touch_after = match residency.pressure.lock().is_tight {
            true => TOUCH_AFTER_WHEN_TIGHT,
            false => TOUCH_AFTER,
        };
        let touch_after = touch_after.min(config.idle_after / 4);
        while let Some(ended) = scans.try_join_next() {
            ended.into_iter().for_each(|scan| cache.finish_scan(scan));
        }
        index.take_if(|index| index.is_unused());
        if batch.iter().any(|request| !request.body.ends.is_empty()) {
            let index = index.get_or_insert_with(|| LastWriteIndex::new(partitions));
            index.last_used = Instant::now();
        }
        let (readings, min_position, head, to_touch) = loop {
            let plan = cache.plan(batch.iter().map(page), touch_after);
            // Each is either the head of the last batch, or 0.
            let known = (cache.head()).max(index.as_ref().map_or(0, |index| index.head));
            let found = connection.read(known, &plan.probes, touch_after).await?;
            if let Some(index) = &mut index {
                index.follow(&found);
            }
            if let Some(readings) = cache.answer(plan, &found) {
                break (readings, found.evicted, found.head, found.to_touch);
            }
        };
        let mut readings = readings.into_iter();

        // Checking after the read proves that no later epoch had accepted a write by then.
        let admitted = epoch.admit().await;
        for Request { body, reply, .. } in batch {
            let index = index.as_ref().filter(|_| !body.ends.is_empty());
            let answer = ReadReply {
                readings: readings.by_ref().take(body.items.len()).collect(),
                head: index.map_or(head, |index| index.last(&body.ends)),
                items: body.items,
                min_position,
            };
            let _ = reply.send(admitted.map(|()| answer));
        }
        if !cache.awaits_scans() {
            scans.abort_all();
        }
        for scan in cache.new_scans.drain(..) {
            scans.spawn(scan.run(residency.clone()));
        }
        if !to_touch.is_empty() {
            connection.touch(&to_touch).await?;
        }
    }
    Ok(())
}

fn page(request: &Request<ReadRequest, ReadReply>) -> (&[Item], Option<&Id>) {
    (&request.body.items, request.body.user.as_ref())
}
