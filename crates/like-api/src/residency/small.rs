//! Answers cold reads and loads small sets, with one ledger query for all that are waiting.
//!
//! A read never shares a query that started before it was found cold, so it sees every write that
//! was acknowledged before it.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashMapExt};
use like_events::Id;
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
    let mut wants = Vec::new();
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
        let (wanted, places) = merge(&wants);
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

/// What to ask the ledger, with each set once, and for each want the place of its answer.
fn merge(wants: &[Want]) -> (Vec<Wanted<'_>>, Vec<usize>) {
    let mut wanted = Vec::new();
    let mut sets: HashMap<&Item, usize> = HashMap::with_capacity(wants.len());
    let places = wants.iter().map(|want| {
        let user: Option<&Id> = match &want.need {
            Need::Set { .. } => None,
            Need::Reading { user, .. } => user.as_ref(),
        };
        let next = wanted.len();
        let with_set = *sets.entry(&want.item).or_insert(next);
        if with_set != next && user.is_none() {
            return with_set;
        }
        wanted.push(Wanted {
            item: &want.item,
            user,
            set: with_set == next,
        });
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
