//! Loads a large tally in chunks under another key, so that Redis is never blocked for long and the
//! tally appears whole.

use std::{collections::hash_map::Entry, time::Duration};

use foldhash::HashMap;
use futures_util::{StreamExt, stream::FuturesUnordered};
use like_core::{Item, Version};
use like_ledger::{ItemQuery, Members, StoredItem};
use like_redis::{Staging, StoreError};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};
use uuid::Uuid;

use super::{
    Purpose, Residency, SMALL_SET,
    chunked::{ChunkedLoad, NotClaimed},
    memory,
};
use crate::{
    batch::{Receiver, Reply, Request},
    error::{EngineError, Unavailable},
};

const MAX_ITEMS_WAITING: usize = 2048;
const PAUSE: Duration = Duration::from_millis(25);
/// How long a chunk waits for the evictor to make room.
const ROOM_LIMIT: Duration = Duration::from_secs(2);

impl Residency {
    /// Runs one load for each tally, shared by all the writes that wait for it. A load continues after
    /// they have timed out, so that their retries succeed.
    pub(super) async fn load_tallies(
        &self,
        mut requests: Receiver<(Item, Purpose), ()>,
    ) -> Result<(), StoreError> {
        // Jobs load one tally at a time, which always leaves a permit for users' writes.
        let jobs_permit = &Semaphore::new(1);
        let load = |(tally, purpose): (Item, Purpose)| async move {
            let _permit = match purpose {
                Purpose::Job => Some(jobs_permit.acquire().await),
                _ => None,
            };
            (self.load_tally(&tally).await, (tally, purpose))
        };
        let mut waiting: HashMap<(Item, Purpose), Vec<Reply<()>>> = HashMap::default();
        let mut loads = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(Request { body, reply, .. }) = requests.recv() => {
                    let full = waiting.len() >= MAX_ITEMS_WAITING;
                    match waiting.entry(body.clone()) {
                        Entry::Occupied(mut replies) => {
                            if replies.get().len().is_power_of_two() {
                                replies.get_mut().retain(|reply| !reply.is_closed());
                            }
                            replies.get_mut().push(reply);
                        }
                        Entry::Vacant(_) if full => drop(reply.send(Err(Unavailable::Overloaded))),
                        Entry::Vacant(replies) => {
                            replies.insert(vec![reply]);
                            loads.push(load(body));
                        }
                    }
                }
                Some((result, key)) = loads.next() => {
                    let result = match result {
                        Ok(()) => Ok(()),
                        Err(EngineError::Unavailable(why)) => Err(why),
                        Err(EngineError::Ledger(_)) => Err(Unavailable::Ledger),
                        Err(EngineError::Redis(StoreError::OutOfMemory)) => Err(Unavailable::Memory),
                        Err(EngineError::Redis(error)) => return Err(error),
                    };
                    for reply in waiting.remove(&key).into_iter().flatten() {
                        let _ = reply.send(result);
                    }
                }
                else => return Ok(()),
            }
        }
    }

    async fn load_tally(&self, tally: &Item) -> Result<(), EngineError> {
        let permit = self.pools.tally_permits.acquire().await;
        match ChunkedLoad::begin(&self.epoch, tally).await? {
            Err(NotClaimed::AlreadyResident) => {}
            Err(NotClaimed::LoadingElsewhere) => {
                drop(permit);
                sleep(2 * PAUSE).await;
            }
            Ok(mut load) => {
                let mut staging = load.connection.staging(Uuid::new_v4().as_u128());
                let result = self.copy_keys(tally, &mut load, &mut staging).await;
                load.connection.unstage(staging).await?;
                load.end(result.is_ok()).await?;
                result?;
            }
        }
        Ok(())
    }

    async fn copy_keys(
        &self,
        tally: &Item,
        load: &mut ChunkedLoad,
        staging: &mut Staging,
    ) -> Result<(), EngineError> {
        let (pools, ledger, start) = (&self.pools, &self.pools.large_sets, Members::default());
        let (stored, _) = self.read_tally(tally).await?;
        let first = pools.read_page(|limit| ledger.tally_keys(tally, &start, limit));
        let (mut page, mut limit) = first.await?;
        let length = memory::key_length(page.mean_length());
        let keys = ledger.count_tally_keys(tally).await?;
        if self.pressure.lock().is_too_large(keys, length) {
            return Err(Unavailable::TooLarge.into());
        }
        while !page.is_empty() {
            let lines: Vec<&str> = page.iter().collect();
            let next = async {
                if (lines.len() as i64) < limit {
                    return Ok((Members::default(), limit));
                }
                let read = |limit| ledger.tally_keys(tally, &page, limit);
                pools.read_page(read).await
            };
            let (next, staged) = tokio::join!(next, stage(load, staging, &lines));
            staged?;
            (page, limit) = next?;
        }
        // The keys are valid at any position at which the tally is unchanged. Using the latest position
        // keeps a long load from being rejected because other items were evicted meanwhile.
        for _ in 0..3 {
            let (latest, position) = self.read_tally(tally).await?;
            if latest.version != stored.version {
                break;
            }
            let finish =
                (load.connection).finish_load(&load.claim, staging, stored.count, position);
            match finish.await {
                Err(StoreError::Stale) => {}
                result => return Ok(result?),
            }
        }
        Ok(())
    }

    /// The tally's total and version in the ledger, and the ledger's position.
    async fn read_tally(&self, item: &Item) -> Result<(StoredItem, Version), EngineError> {
        let wanted = [ItemQuery {
            item,
            is_tally: true,
            user: None,
            set_up_to: None,
        }];
        let ledger = &self.pools.large_sets;
        let mut snapshot = ledger.snapshot(self.epoch.partition, &wanted, 0).await?;
        if snapshot.epoch != self.epoch.id {
            return Err(Unavailable::Opening.into());
        }
        Ok((snapshot.items.swap_remove(0), snapshot.position))
    }
}

async fn stage(
    load: &mut ChunkedLoad,
    staging: &mut Staging,
    lines: &[&str],
) -> Result<(), StoreError> {
    for chunk in lines.chunks(SMALL_SET as usize) {
        load.renew_claim().await?;
        let give_up = Instant::now() + ROOM_LIMIT;
        while let Err(error) = load.connection.stage(staging, chunk).await {
            if !matches!(error, StoreError::OutOfMemory) || Instant::now() > give_up {
                return Err(error);
            }
            sleep(PAUSE).await;
        }
    }
    Ok(())
}
