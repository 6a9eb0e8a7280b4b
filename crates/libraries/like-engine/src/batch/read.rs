use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use like_core::{Item, Version};
use like_events::Id;
use like_redis::{Held, StoreError};
use tokio::{sync::mpsc, task::JoinSet};

use super::{End, Queue, Queued, lately::Lately, mirror::Mirror};
use crate::serving::{Reply, Serving};

/// How often the use of an item that is only read is noted: seldom, unless eviction is near.
const NOTE_AFTER: Duration = Duration::from_secs(30);
const NOTE_AFTER_WHEN_TIGHT: Duration = Duration::from_secs(1);

pub struct ReadJob {
    pub items: Vec<Item>,
    pub user: Option<Id>,
    /// If there are any, `head` is wanted only for the edges at these.
    pub ends: Vec<End>,
    pub reply: Reply<Found>,
}

pub struct Found {
    pub items: Vec<Item>,
    pub readings: Vec<Held>,
    /// The least position at which the ledger can answer for what Redis does not hold.
    pub floor: Version,
    /// The last version accepted, or one after which no edge at the ends has been written.
    pub head: Version,
}

impl ReadJob {
    fn page(&self) -> (&[Item], Option<&Id>) {
        (&self.items, self.user.as_ref())
    }
}

pub async fn read(
    serving: Arc<Serving>,
    jobs: mpsc::Receiver<Queued<ReadJob>>,
) -> Result<(), StoreError> {
    let mut queue = Queue::new("read", jobs, Some(&serving.instance.read_overload));
    let mut session = serving.store.session().await?;
    let partitions = serving.instance.config.partitions;
    let filter_bytes = usize::from(serving.instance.config.filters_mb) << 20;
    let (mut mirror, mut listings) = (Mirror::new(partitions, filter_bytes), JoinSet::new());
    let mut lately = None::<Lately>;
    let size = |job: &ReadJob| {
        if job.reply.is_closed() {
            0
        } else {
            job.items.len().max(1)
        }
    };
    while let Some(jobs) = queue.next(size).await {
        let note_after = if serving.is_tight() {
            NOTE_AFTER_WHEN_TIGHT
        } else {
            NOTE_AFTER
        };
        let note_after = note_after.min(serving.instance.config.idle_after / 4);
        while let Some(ended) = listings.try_join_next() {
            ended
                .into_iter()
                .for_each(|listing| mirror.finish_listing(listing));
        }
        lately.take_if(|lately| lately.is_unused());
        if jobs.iter().any(|job| !job.ends.is_empty()) {
            lately.get_or_insert_with(|| Lately::new(partitions)).asked = Instant::now();
        }
        let (readings, floor, head, unnoted) = loop {
            let pages = jobs.iter().map(ReadJob::page);
            let plan = mirror.plan(pages, note_after);
            // Each is either the head of the last batch, or 0.
            let known = mirror.head().max(lately.as_ref().map_or(0, Lately::head));
            let found = session.read(known, &plan.probes, note_after).await?;
            if let Some(lately) = &mut lately {
                lately.follow(&found);
            }
            if let Some(readings) = mirror.answer(plan, &found) {
                break (readings, found.evicted, found.head, found.unnoted);
            }
        };
        let mut readings = readings.into_iter();

        // Checked after the read: no later epoch had then taken a write.
        let admitted = serving.admit().await;
        for job in jobs {
            let readings = readings.by_ref().take(job.items.len()).collect();
            let lately = lately.as_ref().filter(|_| !job.ends.is_empty());
            let head = lately.map_or(head, |lately| lately.last(&job.ends));
            let _ = job.reply.send(admitted.map(|()| Found {
                items: job.items,
                readings,
                floor,
                head,
            }));
        }
        if !mirror.awaits_listings() {
            listings.abort_all();
        }
        for listing in mirror.to_list.drain(..) {
            let serving = serving.clone();
            listings.spawn(async move { listing.make(&serving).await });
        }
        if !unnoted.is_empty() {
            session.touch(&unnoted).await?;
        }
    }
    Ok(())
}
