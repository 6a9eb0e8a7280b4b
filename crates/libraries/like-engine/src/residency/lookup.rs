//! Asks the ledger about cold and partial items, with one query for all that are waiting, and
//! installs what it finds.
//!
//! A request never shares a query that started before it, so it sees every write that was
//! acknowledged before Redis was found to lack its item.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashMapExt};
use like_core::{ActionName, Item, Version};
use like_events::Id;
use like_ledger::{BatchSize, Snapshot, Stored, Wanted};
use like_redis::{Contents, Reading, Session, StoreError};
use like_runtime::telemetry::Task;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::{
    QUERY_TARGET, SMALL,
    filling::{Fill, Waiting},
    misses::{Conditions, Misses},
};
use crate::{
    batch::{Queue, Queued},
    metrics::METRICS,
    serving::{Reply, Serving},
    unavailable::Unavailable,
};

/// A ledger that has gone back gives stale loads until it is filled in again.
const STALE_PAUSE: Duration = Duration::from_millis(5);
/// A query for more edges than this is a busy one.
const BUSY: usize = 100;
/// This keeps each query and each script to some milliseconds.
const MOST_MEMBERS: usize = 10_000;
static MEMBERS_PER_QUERY: BatchSize = BatchSize::new(MOST_MEMBERS, MOST_MEMBERS, QUERY_TARGET);
/// This keeps sets to about a third of a busy query's time, which requests wait for.
const MEMBERS_PER_EDGE: i64 = 4;

pub struct Lookup {
    /// Items, each with a user to look for in its set.
    pub edges: Vec<(Item, Option<Id>)>,
    /// The tallies among their actions, as far as the writes tell. A job may write to one that this
    /// instance is not configured with.
    pub tallies: Vec<ActionName>,
    pub purpose: Purpose,
    pub reply: Reply<Looked>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Write,
    /// Writes that no user sent.
    Job,
}

pub struct Looked {
    pub position: Version,
    /// In the order asked.
    pub findings: Vec<Finding>,
}

pub struct Finding {
    pub reading: Reading,
    /// Of the item's last change.
    pub version: Version,
    /// It is still cold, and has to be loaded by itself before a write.
    pub is_large_tally: bool,
}

/// An item that is to be installed.
struct Set {
    /// The place of the question that asks for its members.
    place: usize,
    is_tally: bool,
    /// The size up to which it is worth loading.
    worth: i64,
}

/// One query: a question for each edge of the lookups, in order. One for each item asks for its set.
struct Questions<'a> {
    wanted: Vec<Wanted<'a>>,
    sets: HashMap<&'a Item, Set>,
}

struct Loader<'a> {
    serving: &'a Serving,
    session: Session,
    to_fill: &'a Waiting,
    misses: &'a Mutex<Misses>,
    task: &'a Task,
}

pub async fn answer(
    serving: &Serving,
    lookups: mpsc::Receiver<Queued<Lookup>>,
    to_fill: &Waiting,
) -> Result<(), StoreError> {
    // A slow Postgres must not refuse the requests that do not need it.
    let queue = tokio::sync::Mutex::new(Queue::new("lookup", lookups, None));
    let subject = format!("partition {}: loading cold items", serving.partition);
    let (task, misses) = (&Task::on_demand("lookups", subject), &Mutex::default());
    let size = |lookup: &Lookup| lookup.edges.len() * usize::from(!lookup.reply.is_closed());
    let take_turns = async || {
        let session = serving.store.session().await?;
        let mut loader = Loader {
            serving,
            session,
            to_fill,
            misses,
            task,
        };
        loop {
            let mut turn = queue.lock().await;
            let Some(lookups) = turn.next(size).await else {
                return Ok(());
            };
            let answers = loader.look_up(&lookups, turn).await?;
            for (lookup, answer) in lookups.into_iter().zip(answers) {
                let _ = lookup.reply.send(answer);
            }
        }
    };
    // Two, so that Postgres works on one query while Redis installs the last. Two queries at a time
    // would only be smaller ones.
    tokio::try_join!(take_turns(), take_turns()).map(drop)
}

impl Loader<'_> {
    /// `turn` is kept until the query has ended.
    async fn look_up(
        &mut self,
        lookups: &[Lookup],
        turn: impl Sized,
    ) -> Result<Vec<Result<Looked, Unavailable>>, StoreError> {
        let started = Instant::now();
        let edges: usize = lookups.iter().map(|lookup| lookup.edges.len()).sum();
        let now = Conditions {
            is_crowded: self.serving.is_crowded(),
            is_busy: edges > BUSY,
        };
        let questions = self.questions(lookups, now);
        let snapshot = match self.ask(&questions, now).await {
            Ok(snapshot) => snapshot,
            Err(why) => return Ok(lookups.iter().map(|_| Err(why)).collect()),
        };
        drop(turn);
        let has_room = self.install(&questions, &snapshot, now).await?;
        (METRICS.small.seconds).observe(started.elapsed().as_secs_f64());

        let mut answers = snapshot.items.iter();
        let answer = |lookup: &Lookup| {
            let finding = |((item, _), stored): (&(Item, _), &Stored)| {
                let is_large = |set: &Set| set.is_tally && snapshot.items[set.place].size > SMALL;
                Finding {
                    reading: Reading {
                        count: stored.count,
                        active: stored.active,
                    },
                    version: stored.version,
                    is_large_tally: lookup.purpose != Purpose::Read
                        && questions.sets.get(item).is_some_and(is_large),
                }
            };
            let findings = lookup.edges.iter().zip(&mut answers).map(finding).collect();
            match has_room || lookup.purpose == Purpose::Read {
                true => Ok(Looked {
                    position: snapshot.position,
                    findings,
                }),
                false => Err(Unavailable::Memory),
            }
        };
        Ok(lookups.iter().map(answer).collect())
    }

    fn questions<'a>(&self, lookups: &'a [Lookup], now: Conditions) -> Questions<'a> {
        let (config, mut misses) = (&self.serving.instance.config, self.misses.lock());
        let (mut wanted, mut sets) = (Vec::new(), HashMap::new());
        for Lookup {
            edges,
            tallies,
            purpose,
            ..
        } in lookups
        {
            for (item, user) in edges {
                let is_tally = config.action(&item.action).is_some_and(|a| a.is_tally())
                    || tallies.contains(&item.action);
                let worth = match is_tally && *purpose != Purpose::Read {
                    true => Some(SMALL),
                    false => misses.note(item, *purpose, now),
                };
                let place = wanted.len();

                let user = user.as_ref().filter(|_| !is_tally);
                wanted.push(Wanted {
                    item,
                    is_tally,
                    user,
                    set_up_to: None,
                });
                if let Some(worth) = worth {
                    let set = sets.entry(item).or_insert(Set {
                        place,
                        is_tally,
                        worth,
                    });
                    set.worth = worth.max(set.worth);
                    wanted[set.place].set_up_to = Some(set.worth.min(SMALL));
                }
            }
        }
        Questions { wanted, sets }
    }

    async fn ask(
        &self,
        questions: &Questions<'_>,
        now: Conditions,
    ) -> Result<Snapshot, Unavailable> {
        let Serving {
            instance,
            partition,
            epoch,
            ..
        } = self.serving;
        if instance.gate.is_failing() {
            return Err(Unavailable::Ledger);
        }
        let ledger = &instance.lanes.small;
        // A tally of up to `SMALL` keys can be loaded in no other way.
        let most = (MEMBERS_PER_QUERY.get() as i64).max(SMALL);
        let members = match now.is_busy {
            true => (MEMBERS_PER_EDGE * questions.wanted.len() as i64).clamp(SMALL, most),
            false => most,
        };
        let snapshot = ledger.snapshot(*partition, &questions.wanted, members);
        let snapshot = MEMBERS_PER_QUERY.measure(members as usize, snapshot);
        match self.task.attempt(snapshot).await {
            Ok(snapshot) if snapshot.epoch == *epoch => Ok(snapshot),
            Ok(_) => Err(Unavailable::Opening),
            Err(_) => Err(Unavailable::Ledger),
        }
    }

    /// False if Redis is full. After a stale load, the writes find their items cold again.
    async fn install(
        &mut self,
        questions: &Questions<'_>,
        snapshot: &Snapshot,
        now: Conditions,
    ) -> Result<bool, StoreError> {
        let mut sets = Vec::with_capacity(questions.sets.len());
        for (&item, set) in &questions.sets {
            let stored = &snapshot.items[set.place];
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
        match self.session.load(snapshot.position, &contents).await {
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
                self.misses.lock().settle(item);
            } else if (SMALL + 1..=set.worth).contains(&stored.size) {
                let fill = Fill {
                    count: stored.size,
                    when_crowded: now.is_crowded,
                };
                self.to_fill.add(item, fill);
                self.misses.lock().settle(item);
            }
        }
        Ok(true)
    }
}
