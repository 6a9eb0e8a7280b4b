//! Evicts items that are idle, and more of them when Redis nears its memory limit. Drops the
//! keys that tallies no longer need.
//!
//! Like Redis's own eviction it works on random samples, so that a use costs no ordered index.

use std::{sync::Arc, time::Duration};

use like_core::Version;
use like_events::IdType;
use like_redis::{Memory, Resident, Session, StoreError};
use like_runtime::telemetry::Task;
use tokio::time::{Instant, sleep};

use crate::serving::Serving;

/// Shares of the memory limit. Past `HIGH`, items are evicted down to `LOW`. Past `NEARLY_FULL` with
/// nothing left to evict, the outbox gives up some of its margin.
const TIGHT: f64 = 0.6;
const LOW: f64 = 0.75;
const HIGH: f64 = 0.8;
const NEARLY_FULL: f64 = 0.9;
const SAMPLE: usize = 500;
/// An item just loaded is kept for the write that asked for it.
const GRACE: Duration = Duration::from_millis(250);
/// Eviction is taken to have failed only after this long. Items may be within their `GRACE`, and
/// Redis frees a large set some time after it was evicted.
const GIVE_UP_AFTER: Duration = Duration::from_secs(1);
/// Evicting an item used more recently than this means that those in use do not fit.
const IN_USE: Duration = Duration::from_secs(60);
/// What an item takes beyond its members, counted in members.
const ITEM_OVERHEAD: f64 = 4.0;
/// What a load costs beyond its members, counted in members.
const LOAD_OVERHEAD: f64 = 50.0;

pub fn is_tight(memory: &Memory) -> bool {
    memory.share() > TIGHT
}

/// Whether eviction is not keeping up.
pub fn is_nearly_full(memory: &Memory) -> bool {
    memory.share() > NEARLY_FULL
}

/// About what a set takes in Redis, given how long its members are.
fn set_bytes(count: i64, id_length: usize) -> f64 {
    let member = if id_length <= 20 { 48 } else { 72 + id_length };
    (count as f64 + ITEM_OVERHEAD) * member as f64
}

/// The same, for an item whose members have not been seen.
fn bytes(item: &Resident, users: IdType) -> f64 {
    let length = usual_length(users);
    set_bytes(
        item.size,
        if item.is_tally {
            key_length(length)
        } else {
            length
        },
    )
}

/// A sorted set's member takes as much as a set's member that is this long.
pub fn key_length(length: usize) -> usize {
    length + 36
}

pub fn usual_length(users: IdType) -> usize {
    if users == IdType::Uuid { 36 } else { 20 }
}

/// Whether loading a set would push everything else out, and then the set itself.
pub fn is_too_large(count: i64, id_length: usize, limit: u64) -> bool {
    limit > 0 && set_bytes(count, id_length) > limit as f64 * TIGHT
}

/// Idle items go first. Among equals a large one goes before a small one, which frees little and
/// still costs a query to load again.
fn score(item: &Resident) -> f64 {
    let count = item.size as f64;
    item.idle.as_secs_f64() * (count + ITEM_OVERHEAD) / (count + LOAD_OVERHEAD)
}

/// The items of a sample to evict in order to free `wanted` bytes: at most its worse quarter.
fn choose(
    mut sample: Vec<Resident>,
    position: Version,
    users: IdType,
    mut wanted: f64,
) -> Vec<Resident> {
    sample.retain(|item| item.written <= position && item.idle >= GRACE);
    sample.sort_unstable_by(|a, b| score(b).total_cmp(&score(a)));
    sample.truncate(sample.len().div_ceil(4));
    let needed = |item: &Resident| {
        let needed = wanted > 0.0;
        wanted -= bytes(item, users);
        needed
    };
    sample.into_iter().take_while(needed).collect()
}

pub async fn evict(serving: Arc<Serving>) -> Result<(), StoreError> {
    let mut session = serving.store.session().await?;
    session.sweep().await?;
    let mut next_idle_pass = Instant::now();
    let mut last_made_room = Instant::now();
    // Its errors end the partition's service, and the supervisor reports them.
    let task = Task::periodic("eviction", "evicting items");
    loop {
        let more_expired = session.expire().await?;
        task.progressed();
        let memory = session.memory().await?;
        if memory.share() > HIGH {
            // Other partitions on this node free their share too.
            let excess = (memory.share() - LOW) * memory.limit as f64;
            let wanted = excess / f64::from(serving.instance.config.partitions);
            if make_room(&serving, &mut session, wanted).await? {
                last_made_room = Instant::now();
            }
        } else {
            last_made_room = Instant::now();
            if Instant::now() >= next_idle_pass && !evict_idle(&serving, &mut session).await? {
                next_idle_pass = Instant::now() + Duration::from_secs(1);
            }
        }
        serving.note_nothing_to_evict(last_made_room.elapsed() > GIVE_UP_AFTER);
        let pause = if more_expired || is_tight(&memory) || Instant::now() >= next_idle_pass {
            20
        } else {
            250
        };
        sleep(Duration::from_millis(pause)).await;
    }
}

/// False if it ran out of items before it had evicted `wanted` bytes.
async fn make_room(
    serving: &Serving,
    session: &mut Session,
    mut wanted: f64,
) -> Result<bool, StoreError> {
    let users = serving.instance.config.user_ids;
    while wanted > 0.0 {
        let chosen = choose(
            session.sample(SAMPLE).await?,
            serving.position(),
            users,
            wanted,
        );
        if chosen.is_empty() {
            break;
        }
        wanted -= chosen.iter().map(|item| bytes(item, users)).sum::<f64>();
        let crowded = chosen.iter().any(|item| item.idle < IN_USE);
        session.evict(&chosen, serving.position(), crowded).await?;
    }
    Ok(wanted <= 0.0)
}

/// Evicts the idle items of one sample. True if there were so many that another is worth taking.
async fn evict_idle(serving: &Serving, session: &mut Session) -> Result<bool, StoreError> {
    let position = serving.position();
    let mut idle = session.sample(SAMPLE).await?;
    idle.retain(|item| item.written <= position && item.idle >= serving.instance.config.idle_after);
    session.evict(&idle, position, false).await?;
    Ok(idle.len() > SAMPLE / 10)
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn eviction_takes_only_what_the_ledger_has_and_no_more_than_is_wanted() {
        let mut random = StdRng::seed_from_u64(3);
        let mut evicted = 0;
        for _ in 0..200 {
            let item = |key: u32| Resident {
                key: key.to_string(),
                is_tally: false,
                size: 10i64.pow(random.random_range(0..5)),
                written: random.random_range(0..100),
                idle: Duration::from_millis(random.random_range(0..2000)),
            };
            let sample: Vec<_> = (0..40).map(item).collect();
            let wanted = random.random_range(1.0..1e6);
            let chosen = choose(sample.clone(), 50, IdType::Int, wanted);
            let may_go = |item: &Resident| item.written <= 50 && item.idle >= GRACE;
            assert!(chosen.iter().all(may_go));
            let Some((last, before)) = chosen.split_last() else {
                assert!(!sample.iter().any(may_go));
                continue;
            };
            assert!(
                before
                    .iter()
                    .map(|item| bytes(item, IdType::Int))
                    .sum::<f64>()
                    < wanted
            );
            let mut kept = sample
                .iter()
                .filter(|item| may_go(item) && !chosen.contains(item));
            assert!(kept.all(|item| score(item) <= score(last)));
            evicted += chosen.len();
        }
        assert!(evicted > 200);
    }
}
