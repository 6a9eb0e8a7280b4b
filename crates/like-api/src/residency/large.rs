//! Loads a large set in chunks under another key, so that Redis is never blocked for long and the
//! item appears whole.

use std::{collections::hash_map::Entry, time::Duration};

use foldhash::HashMap;
use futures_util::{StreamExt, stream::FuturesUnordered};
use like_ledger::{LedgerError, Members, SetLimits, Stored, Wanted};
use like_log::{Item, Version};
use like_redis::{Session, Staging, StoreError, Turn};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};
use uuid::Uuid;

use super::eviction;
use crate::{
    metrics::METRICS,
    serving::{Reply, Serving},
    unavailable::Unavailable,
};

pub const QUEUE: usize = 8192;
const MAX_ITEMS_WAITING: usize = 2048;
/// Sets above this size take turns among themselves.
const HUGE: i64 = 50_000;
const PAGE: i64 = 20_000;
/// Even, since each of a tally's keys is two lines.
const CHUNK: usize = 2000;
const PAUSE: Duration = Duration::from_millis(25);
/// How long a chunk waits for the evictor to make room.
const ROOM_LIMIT: Duration = Duration::from_secs(2);

pub struct LargeWant {
    pub item: Item,
    pub count: i64,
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

/// Live writes and jobs wait in different queues.
pub struct Queues {
    pub live: mpsc::Sender<LargeWant>,
    pub of_jobs: mpsc::Sender<LargeWant>,
}

/// Loads one set at a time, so that a job leaves a turn to live writes however many it needs.
pub async fn load_for_jobs(
    serving: &Serving,
    mut queue: mpsc::Receiver<LargeWant>,
) -> Result<(), StoreError> {
    while let Some(LargeWant { item, count, reply }) = queue.recv().await {
        if !reply.is_closed() {
            let _ = reply.send(Failure::sort(load_one(serving, &item, count).await)?);
        }
    }
    Ok(())
}

/// Runs one load for each item, shared by all who wait. It goes on when they have given up, so that
/// their next try succeeds.
pub async fn load(
    serving: &Serving,
    mut queue: mpsc::Receiver<LargeWant>,
) -> Result<(), StoreError> {
    let mut waiting: HashMap<Item, Vec<Reply<()>>> = HashMap::default();
    let mut loads = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(LargeWant { item, count, reply }) = queue.recv() => {
                let full = waiting.len() >= MAX_ITEMS_WAITING;
                match waiting.entry(item.clone()) {
                    Entry::Occupied(mut replies) => {
                        if replies.get().len().is_power_of_two() {
                            replies.get_mut().retain(|reply| !reply.is_closed());
                        }
                        replies.get_mut().push(reply);
                    }
                    Entry::Vacant(_) if full => drop(reply.send(Err(Unavailable::Overloaded))),
                    Entry::Vacant(replies) => {
                        replies.insert(vec![reply]);
                        loads.push(async move { (load_one(serving, &item, count).await, item) });
                    }
                }
            }
            Some((result, item)) = loads.next() => {
                let result = Failure::sort(result)?;
                for reply in waiting.remove(&item).into_iter().flatten() {
                    let _ = reply.send(result);
                }
            }
            else => return Ok(()),
        }
    }
}

fn fits(serving: &Serving, count: i64, id_length: usize) -> Result<(), Failure> {
    match eviction::is_too_large(count, id_length, serving.memory_limit()) {
        true => Err(Failure::Refused(Unavailable::TooLarge)),
        false => Ok(()),
    }
}

async fn load_one(serving: &Serving, item: &Item, count: i64) -> Result<(), Failure> {
    let lanes = &serving.instance.lanes;
    fits(
        serving,
        count,
        eviction::usual_length(serving.instance.config.user_ids),
    )?;
    let turns = if count > HUGE {
        &lanes.huge_turns
    } else {
        &lanes.large_turns
    };
    let turn = turns.acquire().await;
    let mut session = serving.store.session().await?;
    match session
        .begin_load(item, serving.position(), Uuid::new_v4().as_u128())
        .await?
    {
        Turn::Resident => {}
        Turn::Theirs => {
            drop((turn, session));
            sleep(2 * PAUSE).await;
        }
        Turn::Ours(mut staging) => {
            let started = Instant::now();
            let result = copy(serving, item, count, &mut session, &mut staging).await;
            session.end_load(staging).await?;
            result?;
            METRICS.large.sets.inc();
            (METRICS.large.seconds).observe(started.elapsed().as_secs_f64());
        }
    }
    Ok(())
}

async fn copy(
    serving: &Serving,
    item: &Item,
    count: i64,
    session: &mut Session,
    staging: &mut Staging,
) -> Result<(), Failure> {
    let ledger = &serving.instance.lanes.large;
    let (stored, _) = last_change(serving, item).await?;
    staging.total = super::total(serving, item, &stored);
    let mut page = ledger.members(item, &Members::default(), PAGE).await?;
    let mean_length = page.iter().map(str::len).sum::<usize>() / page.iter().count().max(1);
    match staging.total {
        Some(_) => fits(
            serving,
            ledger.keys_of(item).await?,
            eviction::key_length(mean_length),
        )?,
        None => fits(serving, count, mean_length)?,
    }
    while !page.is_empty() {
        let lines: Vec<&str> = page.iter().collect();
        let next = async {
            match (lines.len() as i64) < PAGE {
                true => Ok(Members::default()),
                false => ledger.members(item, &page, PAGE).await,
            }
        };
        let (next, staged) = tokio::join!(next, stage(session, staging, &lines));
        staged?;
        page = next?;
    }
    // The set is right at any position at which the item has not changed. Taking a new position
    // lets a long load pass the evictions of other items meanwhile.
    for _ in 0..3 {
        let (latest, position) = last_change(serving, item).await?;
        if latest.version != stored.version {
            break;
        }
        match session.finish_load(staging, position).await {
            Err(StoreError::Stale) => {}
            result => return Ok(result?),
        }
    }
    Ok(())
}

async fn stage(
    session: &mut Session,
    staging: &mut Staging,
    members: &[&str],
) -> Result<(), StoreError> {
    for chunk in members.chunks(CHUNK) {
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
        user: None,
        set: false,
    }];
    let ledger = &serving.instance.lanes.large;
    let mut snapshot = ledger
        .snapshot(serving.partition, &wanted, SetLimits::default())
        .await?;
    if snapshot.epoch != serving.epoch {
        return Err(Failure::Refused(Unavailable::Opening));
    }
    Ok((snapshot.items.swap_remove(0), snapshot.position))
}
