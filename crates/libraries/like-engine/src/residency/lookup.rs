//! Asks the ledger about cold and partial items, with one query for all that are waiting, and
//! installs what it finds.
//!
//! A request never shares a query that started before it, so it sees every write that was
//! acknowledged before Redis was found to lack its item.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashMapExt, HashSet};
use like_core::{ActionName, Item, Version};
use like_events::Id;
use like_ledger::{BatchSize, ItemQuery, Snapshot, StoredItem};
use like_redis::{Contents, RedisConnection, StoreError};
use like_runtime::telemetry::Task;
use parking_lot::Mutex;

use super::{
    Residency, SMALL_SET,
    chunked::QUERY_TARGET,
    filling::{Fill, FillQueue},
    misses::{Circumstances, Misses},
};
use crate::{
    batch::{Batcher, Receiver, Request},
    error::Unavailable,
    metrics::METRICS,
};

/// After a Postgres failover, loads are rejected as stale until the ledger has caught up again.
const STALE_PAUSE: Duration = Duration::from_millis(5);
/// A query for more edges than this is a busy one.
const BUSY: usize = 100;
/// This keeps each query and each script to some milliseconds.
const MOST_MEMBERS: usize = 10_000;
static MEMBERS_PER_QUERY: BatchSize = BatchSize::new(MOST_MEMBERS, MOST_MEMBERS, QUERY_TARGET);
/// This limits loading sets to about a third of a busy query's time.
const MEMBERS_PER_EDGE: i64 = 4;

pub struct Lookup {
    /// Items, each with a user to look for in its set.
    pub edges: Vec<(Item, Option<Id>)>,
    /// The actions that the writes show to be tallies. A job may write to one that is missing from
    /// this instance's configuration.
    pub tallies: Vec<ActionName>,
    pub purpose: Purpose,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    Read,
    Write,
    /// Writes that no user sent.
    Job,
}

pub struct LookupResult {
    pub position: Version,
    /// In the order asked.
    pub edges: Vec<StoredItem>,
    /// The tallies that are too large for a lookup, and must be loaded before they are written.
    pub large_tallies: HashSet<Item>,
}

/// An item that is to be installed.
struct SetToLoad {
    /// The index of the question that asks for its members.
    index: usize,
    is_tally: bool,
    /// The size up to which it is worth loading.
    worth_up_to: i64,
}

/// One query, with a question for each edge in order. One of an item's questions also asks for its set.
struct Questions<'a> {
    wanted: Vec<ItemQuery<'a>>,
    sets: HashMap<&'a Item, SetToLoad>,
}

struct LookupWorker<'a> {
    residency: &'a Residency,
    connection: RedisConnection,
    to_fill: &'a FillQueue,
    misses: &'a Mutex<Misses>,
    task: &'a Task,
}

impl Residency {
    pub(super) async fn answer_lookups(
        &self,
        requests: Receiver<Lookup, LookupResult>,
        to_fill: &FillQueue,
    ) -> Result<(), StoreError> {
        let batcher = tokio::sync::Mutex::new(Batcher::new("lookup", requests, None));
        let subject = format!("partition {}: loading cold items", self.epoch.partition);
        let (task, misses) = (&Task::on_demand("lookups", subject), &Mutex::default());
        let work = async || {
            let mut worker = LookupWorker {
                residency: self,
                connection: self.epoch.store.connection().await?,
                to_fill,
                misses,
                task,
            };
            loop {
                let mut lock = batcher.lock().await;
                let Some(batch) = lock.next(|lookup| lookup.edges.len()).await else {
                    return Ok(());
                };
                let split = |Request { body, reply, .. }| (body, reply);
                let (lookups, replies): (Vec<_>, Vec<_>) = batch.into_iter().map(split).unzip();
                let answers = worker.look_up(&lookups, lock).await?;
                for (reply, answer) in replies.into_iter().zip(answers) {
                    let _ = reply.send(answer);
                }
            }
        };
        // With two workers, Postgres runs one query while Redis installs the previous result. The lock
        // allows one query at a time, since concurrent queries would only be smaller ones.
        tokio::try_join!(work(), work()).map(drop)
    }
}

impl LookupWorker<'_> {
    /// `lock` is held until the query has ended.
    async fn look_up(
        &mut self,
        lookups: &[Lookup],
        lock: impl Sized,
    ) -> Result<Vec<Result<LookupResult, Unavailable>>, StoreError> {
        let started = Instant::now();
        let edges: usize = lookups.iter().map(|lookup| lookup.edges.len()).sum();
        let now = Circumstances {
            is_crowded: self.residency.pressure.lock().is_crowded,
            is_busy: edges > BUSY,
        };
        let questions = self.questions(lookups, now);
        let snapshot = match self.ask(&questions, now).await {
            Ok(snapshot) => snapshot,
            Err(why) => return Ok(lookups.iter().map(|_| Err(why)).collect()),
        };
        drop(lock);
        let has_room = self.install(&questions, &snapshot, now).await?;
        (METRICS.small.seconds).observe(started.elapsed().as_secs_f64());

        let (position, mut sets) = (snapshot.position, questions.sets);
        sets.retain(|_, set| set.is_tally && snapshot.items[set.index].size > SMALL_SET);
        let mut stored = snapshot.items.into_iter();
        let answer = |lookup: &Lookup| {
            let items = lookup.edges.iter().map(|(item, _)| item);
            let result = LookupResult {
                position,
                edges: stored.by_ref().take(lookup.edges.len()).collect(),
                large_tallies: items
                    .filter(|item| sets.contains_key(item))
                    .cloned()
                    .collect(),
            };
            let may_proceed = has_room || lookup.purpose == Purpose::Read;
            may_proceed.then_some(result).ok_or(Unavailable::Memory)
        };
        Ok(lookups.iter().map(answer).collect())
    }

    fn questions<'a>(&self, lookups: &'a [Lookup], now: Circumstances) -> Questions<'a> {
        let (config, mut misses) = (&self.residency.config, self.misses.lock());
        let (mut wanted, mut sets) = (Vec::new(), HashMap::new());
        for lookup in lookups {
            for (item, user) in &lookup.edges {
                let is_tally = config.action(&item.action).is_some_and(|a| a.is_tally())
                    || lookup.tallies.contains(&item.action);
                let worth_up_to = match is_tally && lookup.purpose != Purpose::Read {
                    true => Some(SMALL_SET),
                    false => misses.note(item, lookup.purpose, now),
                };
                let index = wanted.len();
                let user = user.as_ref().filter(|_| !is_tally);
                wanted.push(ItemQuery {
                    item,
                    is_tally,
                    user,
                    set_up_to: None,
                });
                if let Some(worth_up_to) = worth_up_to {
                    let set = sets.entry(item).or_insert(SetToLoad {
                        index,
                        is_tally,
                        worth_up_to,
                    });
                    set.worth_up_to = worth_up_to.max(set.worth_up_to);
                    wanted[set.index].set_up_to = Some(set.worth_up_to.min(SMALL_SET));
                }
            }
        }
        Questions { wanted, sets }
    }

    async fn ask(
        &self,
        questions: &Questions<'_>,
        now: Circumstances,
    ) -> Result<Snapshot, Unavailable> {
        let (epoch, ledger) = (&self.residency.epoch, &self.residency.pools.lookups);
        if epoch.gate.is_failing() {
            return Err(Unavailable::Ledger);
        }
        // A tally of up to `SMALL_SET` keys can be loaded in no other way.
        let most = (MEMBERS_PER_QUERY.get() as i64).max(SMALL_SET);
        let members = match now.is_busy {
            true => (MEMBERS_PER_EDGE * questions.wanted.len() as i64).clamp(SMALL_SET, most),
            false => most,
        };
        let snapshot = ledger.snapshot(epoch.partition, &questions.wanted, members);
        let snapshot = MEMBERS_PER_QUERY.measure(members as usize, snapshot);
        match self.task.attempt(snapshot).await {
            Ok(snapshot) if snapshot.epoch == epoch.id => Ok(snapshot),
            Ok(_) => Err(Unavailable::Opening),
            Err(_) => Err(Unavailable::Ledger),
        }
    }

    /// Returns false if Redis is full. If the load is stale, the writes find their items cold and retry.
    async fn install(
        &mut self,
        questions: &Questions<'_>,
        snapshot: &Snapshot,
        now: Circumstances,
    ) -> Result<bool, StoreError> {
        let mut sets = Vec::with_capacity(questions.sets.len());
        for (&item, set) in &questions.sets {
            let stored = &snapshot.items[set.index];
            let lines: Option<Vec<&str>> = stored.members.as_ref().map(|all| all.iter().collect());
            if lines.is_some() || !set.is_tally {
                sets.push((item, set, stored, lines));
            }
        }
        if sets.is_empty() {
            return Ok(true);
        }
        let contents = sets.iter().map(|(item, set, stored, lines)| Contents {
            item,
            count: Some(match lines {
                Some(members) if !set.is_tally => members.len() as i64,
                _ => stored.count,
            }),
            is_tally: set.is_tally,
            lines: lines.as_deref().unwrap_or_default(),
        });
        let contents: Vec<_> = contents.collect();
        match self.connection.load(snapshot.position, &contents).await {
            Ok(_) => {}
            Err(StoreError::Stale) => {
                tokio::time::sleep(STALE_PAUSE).await;
                return Ok(true);
            }
            Err(StoreError::OutOfMemory) => return Ok(false),
            Err(error) => return Err(error),
        }
        for (item, set, stored, lines) in sets {
            if lines.is_some() {
                METRICS.small.sets.inc();
                self.misses.lock().reset(item);
            } else if (SMALL_SET + 1..=set.worth_up_to).contains(&stored.size) {
                let fill = Fill {
                    count: stored.size,
                    when_crowded: now.is_crowded,
                };
                self.to_fill.add(item, fill);
                self.misses.lock().reset(item);
            }
        }
        Ok(true)
    }
}
