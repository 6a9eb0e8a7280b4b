//! Answers cold reads and loads small sets, with one ledger query for all that are waiting.
//!
//! A read never shares a query that started before it was found cold, so it sees every write that
//! was acknowledged before it.

use std::{
    hash::BuildHasher,
    time::{Duration, Instant},
};

use foldhash::{HashMap, HashMapExt, HashSet};
use like_ledger::{SetLimits, Snapshot, Wanted};
use like_log::Item;
use like_redis::{Contents, Reading, Session, StoreError};
use like_runtime::telemetry::Alarm;
use tokio::sync::mpsc;

use super::{
    Need, Want,
    large::{LargeWant, Queues},
};
use crate::{metrics::METRICS, serving::Serving, unavailable::Unavailable};

/// A ledger that has gone back gives stale loads until it is filled in again.
const STALE_PAUSE: Duration = Duration::from_millis(5);
const WANTS_PER_QUERY: usize = 2000;
/// With more waiting than this, an item that is only read is loaded at its second read. Most of a
/// crawl, or of an old feed, is never read again.
const BUSY: usize = 100;
const READS_REMEMBERED: usize = 28_000;
/// The total keeps each query and each script to some milliseconds.
const LIMITS: SetLimits = SetLimits {
    largest_set: 2000,
    total_members: 10_000,
};

pub async fn load(
    serving: &Serving,
    mut queue: mpsc::Receiver<Want>,
    large: Queues,
) -> Result<(), StoreError> {
    let mut session = serving.store.session().await?;
    let mut alarm = Alarm::new(format!(
        "partition {}: loading cold items",
        serving.partition
    ));
    let (mut wants, mut read_before) = (Vec::new(), ReadBefore::default());
    loop {
        let room = WANTS_PER_QUERY - wants.len();
        if (wants.is_empty() || !queue.is_empty())
            && queue.recv_many(&mut wants, room).await == 0
            && room > 0
        {
            return Ok(());
        }
        wants.retain(|want| !want.is_abandoned());
        if serving.instance.gate.is_failing() {
            (wants.drain(..)).for_each(|want| want.refuse(Unavailable::Ledger));
        }
        if wants.is_empty() {
            continue;
        }
        let started = Instant::now();
        let (wanted, places) = merge(&wants, &mut read_before);
        let snapshot = serving
            .instance
            .lanes
            .small
            .snapshot(serving.partition, &wanted, LIMITS)
            .await;
        let snapshot = match snapshot {
            Ok(snapshot) if snapshot.epoch == serving.epoch => snapshot,
            Ok(_) => {
                wants
                    .drain(..)
                    .for_each(|want| want.refuse(Unavailable::Opening));
                continue;
            }
            Err(error) => {
                alarm.raise(error);
                wants
                    .drain(..)
                    .for_each(|want| want.refuse(Unavailable::Ledger));
                continue;
            }
        };
        alarm.clear();
        let installed = install(serving, &mut session, &wanted, &snapshot).await?;
        (METRICS.small.seconds).observe(started.elapsed().as_secs_f64());
        let answer = |(want, place)| answer(want, &snapshot, place, installed, &large);
        wants = wants.into_iter().zip(places).filter_map(answer).collect();
    }
}

impl Want {
    fn is_abandoned(&self) -> bool {
        match &self.need {
            Need::Set { reply, .. } => reply.is_closed(),
            Need::Reading { reply, .. } => reply.is_closed(),
        }
    }

    fn refuse(self, why: Unavailable) {
        match self.need {
            Need::Set { reply, .. } => drop(reply.send(Err(why))),
            Need::Reading { reply, .. } => drop(reply.send(Err(why))),
        }
    }
}

/// Some of the cold items that were read lately, by their hashes.
#[derive(Default)]
struct ReadBefore {
    hashes: HashSet<u64>,
}

impl ReadBefore {
    /// Notes a read, and says whether it is not the first.
    fn again(&mut self, item: &Item) -> bool {
        if self.hashes.len() == READS_REMEMBERED {
            self.hashes.clear();
        }
        let hash = self.hashes.hasher().hash_one(item);
        !self.hashes.insert(hash)
    }
}

/// What to ask the ledger, with each set once, and for each want the place of its answer.
fn merge<'a>(wants: &'a [Want], read_before: &mut ReadBefore) -> (Vec<Wanted<'a>>, Vec<usize>) {
    let mut wanted = Vec::new();
    let mut sets: HashMap<&Item, usize> = HashMap::new();
    let places = wants.iter().map(|Want { item, need }| {
        let (user, is_worth_loading) = match need {
            Need::Set { .. } => (None, true),
            Need::Reading { user, .. } => (
                user.as_ref(),
                wants.len() <= BUSY || read_before.again(item),
            ),
        };
        let next = wanted.len();
        let with_set = is_worth_loading.then(|| *sets.entry(item).or_insert(next));
        if let Some(place) = with_set.filter(|place| *place != next && user.is_none()) {
            return place;
        }
        let set = with_set == Some(next);
        wanted.push(Wanted { item, user, set });
        next
    });
    let places = places.collect();
    (wanted, places)
}

/// What to tell the writes that wait. After a stale load they find their item cold again.
type Installed = Result<(), Unavailable>;

async fn install(
    serving: &Serving,
    session: &mut Session,
    wanted: &[Wanted<'_>],
    snapshot: &Snapshot,
) -> Result<Installed, StoreError> {
    let sets = wanted.iter().zip(&snapshot.items);
    let sets: Vec<Contents> = sets
        .filter_map(|(wanted, stored)| {
            Some(Contents {
                item: wanted.item,
                lines: stored.members.as_ref()?.iter().collect(),
                total: super::total(serving, wanted.item, stored),
            })
        })
        .collect();
    if sets.is_empty() {
        return Ok(Ok(()));
    }
    match session.load(snapshot.position, &sets).await {
        Ok(()) => {
            METRICS.small.sets.inc_by(sets.len() as u64);
            Ok(Ok(()))
        }
        Err(StoreError::Stale) => {
            tokio::time::sleep(STALE_PAUSE).await;
            Ok(Ok(()))
        }
        Err(StoreError::OutOfMemory) => Ok(Err(Unavailable::Memory)),
        Err(error) => Err(error),
    }
}

/// Answers a want, or returns it if its set had no room in this query.
fn answer(
    want: Want,
    snapshot: &Snapshot,
    place: usize,
    installed: Installed,
    large: &Queues,
) -> Option<Want> {
    let stored = &snapshot.items[place];
    match want.need {
        Need::Reading { floor, reply, .. } => {
            let reading = Reading {
                count: stored.count,
                active: stored.active,
            };
            let _ = reply.send(
                (snapshot.position >= floor)
                    .then_some(reading)
                    .ok_or(Unavailable::Ledger),
            );
        }
        Need::Set { for_job, reply } if stored.size > LIMITS.largest_set => {
            let want = LargeWant {
                item: want.item,
                count: stored.size,
                reply,
            };
            let queue = if for_job { &large.of_jobs } else { &large.live };
            if let Err(refused) = queue.try_send(want) {
                let _ = refused
                    .into_inner()
                    .reply
                    .send(Err(Unavailable::Overloaded));
            }
        }
        Need::Set { .. } if stored.members.is_none() => return Some(want),
        Need::Set { reply, .. } => drop(reply.send(installed)),
    }
    None
}

#[cfg(test)]
mod tests {
    use like_log::ActionName;
    use tokio::sync::oneshot;

    use super::*;

    #[test]
    fn a_busy_loader_loads_what_is_written_or_read_twice_and_an_idle_one_all() {
        let want = |id: usize, need| {
            let (action, id) = (
                ActionName::new("post", "like"),
                id.to_string().parse().unwrap(),
            );
            let item = Item { action, id };
            Want { item, need }
        };
        let read = |id| {
            want(
                id,
                Need::Reading {
                    user: None,
                    floor: 0,
                    reply: oneshot::channel().0,
                },
            )
        };
        let write = want(
            1,
            Need::Set {
                for_job: false,
                reply: oneshot::channel().0,
            },
        );
        let wants: Vec<_> = (0..=BUSY)
            .map(read)
            .chain([write, read(2), read(2)])
            .collect();
        let loaded = |wants| {
            let (wanted, places) = merge(wants, &mut ReadBefore::default());
            let asked_for = places.iter().map(|place| wanted[*place].item);
            assert!(asked_for.eq(wants.iter().map(|want| &want.item)));
            let sets = wanted.iter().filter(|wanted| wanted.set);
            sets.map(|wanted| wanted.item.id.to_string())
                .collect::<Vec<_>>()
        };
        assert_eq!(loaded(&wants), ["1", "2"]);
        assert_eq!(loaded(&wants[..3]), ["0", "1", "2"]);
    }
}
