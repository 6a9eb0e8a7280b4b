//! Evicts items that are idle, and more of them when Redis nears its memory limit. Drops the
//! keys that tallies no longer need.
//!
//! Like Redis's own eviction it works on random samples, so reads and writes need not update an
//! ordered index.

use std::time::Duration;

use like_core::Version;
use like_events::IdType;
use like_redis::{RedisConnection, Resident, StoreError};
use like_runtime::telemetry::Task;
use tokio::time::{Instant, sleep};

use super::{
    Residency,
    memory::{ITEM_OVERHEAD, TIGHT, key_length, set_bytes, usual_length},
};

/// Shares of the memory limit. Above `HIGH`, items are evicted down to `LOW`.
const LOW: f64 = 0.75;
const HIGH: f64 = 0.8;
const SAMPLE: usize = 500;
/// An item just loaded is kept for the write that asked for it.
const GRACE: Duration = Duration::from_millis(250);
/// Eviction is taken to have failed only after this long. Items may be within their `GRACE`, and
/// Redis frees a large set some time after it was evicted.
const GIVE_UP_AFTER: Duration = Duration::from_secs(1);
/// Evicting an item used more recently than this means that those in use do not fit.
const IN_USE: Duration = Duration::from_secs(60);
/// What a load costs beyond its members, counted in members.
const LOAD_OVERHEAD: f64 = 50.0;

fn bytes(item: &Resident, users: IdType) -> f64 {
    match item.is_tally {
        true => set_bytes(item.size, key_length(usual_length(users))),
        false => set_bytes(item.size, usual_length(users)),
    }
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

impl Residency {
    /// Runs on the instance that holds the lease.
    pub async fn evict(self) -> Result<(), StoreError> {
        let mut connection = self.epoch.store.connection().await?;
        connection.sweep().await?;
        let mut next_idle_pass = Instant::now();
        let mut last_made_room = Instant::now();
        // An error closes the partition, and the supervisor reports it.
        let task = Task::periodic("eviction", "evicting items");
        loop {
            let more_expired = connection.expire().await?;
            task.progressed();
            let memory = connection.memory().await?;
            if memory.share() > HIGH {
                // Other partitions on this node free their share too.
                let excess = (memory.share() - LOW) * memory.limit as f64;
                let wanted = excess / f64::from(self.config.partitions);
                if self.make_room(&mut connection, wanted).await? {
                    last_made_room = Instant::now();
                }
            } else {
                last_made_room = Instant::now();
                if Instant::now() >= next_idle_pass && !self.evict_idle(&mut connection).await? {
                    next_idle_pass = Instant::now() + Duration::from_secs(1);
                }
            }
            self.pressure.lock().has_nothing_to_evict = last_made_room.elapsed() > GIVE_UP_AFTER;
            let is_busy =
                more_expired || memory.share() > TIGHT || Instant::now() >= next_idle_pass;
            sleep(Duration::from_millis(if is_busy { 20 } else { 250 })).await;
        }
    }

    /// False if it ran out of items before it had evicted `wanted` bytes.
    async fn make_room(
        &self,
        connection: &mut RedisConnection,
        mut wanted: f64,
    ) -> Result<bool, StoreError> {
        let (epoch, users) = (&self.epoch, self.config.user_ids);
        while wanted > 0.0 {
            let sample = connection.sample(SAMPLE).await?;
            let chosen = choose(sample, epoch.position(), users, wanted);
            if chosen.is_empty() {
                break;
            }
            wanted -= chosen.iter().map(|item| bytes(item, users)).sum::<f64>();
            let crowded = chosen.iter().any(|item| item.idle < IN_USE);
            connection.evict(&chosen, epoch.position(), crowded).await?;
        }
        Ok(wanted <= 0.0)
    }

    /// Evicts the idle items of one sample. True if there were so many that another is worth taking.
    async fn evict_idle(&self, connection: &mut RedisConnection) -> Result<bool, StoreError> {
        let position = self.epoch.position();
        let mut idle = connection.sample(SAMPLE).await?;
        idle.retain(|item| item.written <= position && item.idle >= self.config.idle_after);
        connection.evict(&idle, position, false).await?;
        Ok(idle.len() > SAMPLE / 10)
    }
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
