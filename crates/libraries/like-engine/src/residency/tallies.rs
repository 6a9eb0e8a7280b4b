//! Loads a large tally in chunks under another key, so that Redis is never blocked for long and the
//! tally appears whole.

use std::{collections::hash_map::Entry, time::Duration};

use foldhash::HashMap;
use futures_util::{StreamExt, stream::FuturesUnordered};
use like_core::{Item, Version};
use like_ledger::{LedgerError, Members, Stored, Wanted};
use like_redis::{Loader, Session, Staging, StoreError, Turn};
use tokio::{
    sync::{Semaphore, mpsc},
    time::{Instant, sleep},
};
use uuid::Uuid;

use super::{SMALL, eviction};
use crate::{
    metrics::METRICS,
    serving::{Reply, Serving},
    unavailable::Unavailable,
};

const MAX_ITEMS_WAITING: usize = 2048;
const PAUSE: Duration = Duration::from_millis(25);
/// How long a chunk waits for the evictor to make room.
const ROOM_LIMIT: Duration = Duration::from_secs(2);

pub struct TallyLoad {
    pub tally: Item,
    pub for_job: bool,
    /// Success means only that the write is worth trying again.
    pub reply: Reply<()>,
}

enum Failure {
    /// Ends this load.
    Refused(Unavailable),
    /// Ends the partition's service.
    Store(StoreError),
}

impl Failure {
    /// What to tell those who wait, unless the partition's service ends.
    fn sort(result: Result<(), Self>) -> Result<Result<(), Unavailable>, StoreError> {
        match result {
            Ok(()) => Ok(Ok(())),
            Err(Self::Refused(why)) => Ok(Err(why)),
            Err(Self::Store(error)) => Err(error),
        }
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::OutOfMemory => Self::Refused(Unavailable::Memory),
            other => Self::Store(other),
        }
    }
}

impl From<LedgerError> for Failure {
    fn from(_: LedgerError) -> Self {
        Self::Refused(Unavailable::Ledger)
    }
}

/// Runs one load for each tally, shared by all who wait. It goes on when they have given up, so that
/// their next try succeeds.
pub async fn load(
    serving: &Serving,
    mut queue: mpsc::Receiver<TallyLoad>,
) -> Result<(), StoreError> {
    // Jobs load one tally at a time, so that they leave a turn to live writes however many they need.
    let jobs_turn = &Semaphore::new(1);
    let mut waiting: HashMap<(Item, bool), Vec<Reply<()>>> = HashMap::default();
    let mut loads = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(TallyLoad { tally, for_job, reply }) = queue.recv() => {
                let full = waiting.len() >= MAX_ITEMS_WAITING;
                match waiting.entry((tally.clone(), for_job)) {
                    Entry::Occupied(mut replies) => {
                        if replies.get().len().is_power_of_two() {
                            replies.get_mut().retain(|reply| !reply.is_closed());
                        }
                        replies.get_mut().push(reply);
                    }
                    Entry::Vacant(_) if full => drop(reply.send(Err(Unavailable::Overloaded))),
                    Entry::Vacant(replies) => {
                        replies.insert(vec![reply]);
                        loads.push(async move {
                            let _turn = if for_job { Some(jobs_turn.acquire().await) } else { None };
                            (load_one(serving, &tally).await, (tally, for_job))
                        });
                    }
                }
            }
            Some((result, load)) = loads.next() => {
                let result = Failure::sort(result)?;
                for reply in waiting.remove(&load).into_iter().flatten() {
                    let _ = reply.send(result);
                }
            }
            else => return Ok(()),
        }
    }
}

async fn load_one(serving: &Serving, tally: &Item) -> Result<(), Failure> {
    let turn = serving.instance.lanes.tally_turns.acquire().await;
    let mut session = serving.store.session().await?;
    match session.begin_load(tally, serving.position()).await? {
        Turn::Resident => {}
        Turn::Theirs => {
            drop((turn, session));
            sleep(2 * PAUSE).await;
        }
        Turn::Ours(loader) => {
            let started = Instant::now();
            let mut staging = session.staging(Uuid::new_v4().as_u128());
            let result = copy(serving, tally, &mut session, &loader, &mut staging).await;
            session.unstage(staging).await?;
            session.end_load(loader).await?;
            result?;
            METRICS.large.sets.inc();
            (METRICS.large.seconds).observe(started.elapsed().as_secs_f64());
        }
    }
    Ok(())
}

async fn copy(
    serving: &Serving,
    tally: &Item,
    session: &mut Session,
    loader: &Loader,
    staging: &mut Staging,
) -> Result<(), Failure> {
    let lanes = &serving.instance.lanes;
    let (ledger, start) = (&lanes.large, Members::default());
    let (stored, _) = last_change(serving, tally).await?;
    let first = lanes.read_page(|size| ledger.tally_keys(tally, &start, size));
    let (mut page, mut size) = first.await?;
    let (keys, length) = (
        ledger.keys_of(tally).await?,
        eviction::key_length(page.mean_length()),
    );
    if eviction::is_too_large(keys, length, serving.memory_limit()) {
        return Err(Failure::Refused(Unavailable::TooLarge));
    }
    while !page.is_empty() {
        let lines: Vec<&str> = page.iter().collect();
        let next = async {
            match (lines.len() as i64) < size {
                true => Ok((Members::default(), size)),
                false => {
                    lanes
                        .read_page(|size| ledger.tally_keys(tally, &page, size))
                        .await
                }
            }
        };
        let (next, staged) = tokio::join!(next, stage(session, loader, staging, &lines));
        staged?;
        (page, size) = next?;
    }
    // The keys are right at any position at which the tally has not changed. Taking a new position
    // lets a long load pass the evictions of other items meanwhile.
    for _ in 0..3 {
        let (latest, position) = last_change(serving, tally).await?;
        if latest.version != stored.version {
            break;
        }
        match session
            .finish_load(loader, staging, stored.count, position)
            .await
        {
            Err(StoreError::Stale) => {}
            result => return Ok(result?),
        }
    }
    Ok(())
}

async fn stage(
    session: &mut Session,
    loader: &Loader,
    staging: &mut Staging,
    lines: &[&str],
) -> Result<(), StoreError> {
    for chunk in lines.chunks(SMALL as usize) {
        session.keep_turn(loader).await?;
        let give_up = Instant::now() + ROOM_LIMIT;
        while let Err(error) = session.stage(staging, chunk).await {
            if !matches!(error, StoreError::OutOfMemory) || Instant::now() > give_up {
                return Err(error);
            }
            sleep(PAUSE).await;
        }
    }
    Ok(())
}

/// The item as of its last change in the ledger, and the ledger's position.
async fn last_change(serving: &Serving, item: &Item) -> Result<(Stored, Version), Failure> {
    let wanted = [Wanted {
        item,
        is_tally: true,
        user: None,
        set_up_to: None,
    }];
    let ledger = &serving.instance.lanes.large;
    let mut snapshot = ledger.snapshot(serving.partition, &wanted, 0).await?;
    if snapshot.epoch != serving.epoch {
        return Err(Failure::Refused(Unavailable::Opening));
    }
    Ok((snapshot.items.swap_remove(0), snapshot.position))
}
