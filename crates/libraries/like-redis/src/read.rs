//! Batched reads of the items that are not cold, and of those that the item filter shows are empty.

use std::time::Duration;

use foldhash::{HashMap, HashMapExt};
use like_core::{Item, Version};
use like_events::Id;
use redis::Value;
use serde::Serialize;

use crate::{
    Record, RedisConnection, StoreError, item_filter, outbox,
    record::ItemRecord,
    scripts::{self, NO_ARGUMENTS, constants::*, msgpack},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub count: i64,
    pub active: bool,
}

/// How much of a reading Redis has. The ledger has the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Held {
    Nothing,
    Count(i64),
    All(Reading),
}

impl Held {
    pub fn count(self) -> Option<i64> {
        match self {
            Self::Nothing => None,
            Self::Count(count) | Self::All(Reading { count, .. }) => Some(count),
        }
    }

    pub fn reading(self) -> Option<Reading> {
        match self {
            Self::All(reading) => Some(reading),
            _ => None,
        }
    }
}

/// A question about an item.
#[derive(Clone, Copy, Debug)]
pub struct Probe<'a> {
    pub item: &'a Item,
    /// A user to look for in its set.
    pub user: Option<&'a Id>,
    /// With a user, the set's members are wanted too if there are at most this many.
    pub members_up_to: u16,
}

/// What Redis held at one instant.
#[derive(Debug, Default)]
pub struct Readings<'a> {
    pub head: Version,
    /// Grows with each repair, which changes sets other than through the outbox.
    pub repairs: i64,
    /// The outbox from the known head to this one, unless that is too much or has been trimmed.
    pub tail: Option<Vec<Record>>,
    /// For each probe in order.
    pub readings: Vec<Held>,
    /// Some of the sets that were wanted, with a member on each line.
    pub members: Vec<(&'a Item, String)>,
    /// A ledger at this position or later has every write to what Redis does not hold.
    pub evicted: Version,
    /// The resident items whose time of last use is old, and which the caller should touch.
    pub to_touch: Vec<Item>,
}

/// What read.lua is asked about the sets.
#[derive(Serialize)]
struct Query<'a> {
    /// The users to look for, grouped by set so that one command looks for all of a set's.
    users: Vec<&'a str>,
    /// For each set, how many of `users` belong to it.
    user_counts: Vec<usize>,
    /// For each set, up to what size its members are wanted.
    members_up_to: Vec<u16>,
}

/// The reply of read.lua.
type Reply = (
    Version,       // The head of the outbox.
    i64,           // The number of repairs.
    Version,       // The last version evicted.
    i64,           // The time, in milliseconds.
    Vec<u8>,       // The record of each set.
    Vec<u8>,       // The membership of each user.
    Vec<usize>,    // The numbers, from 1, of the sets whose members follow.
    Vec<String>,   // Their members, one on each line.
    Option<Value>, // The outbox after the known head.
);

impl RedisConnection {
    /// Answers probes, and returns what was written after the head that the caller knows.
    pub async fn read<'a>(
        &mut self,
        known_head: Version,
        probes: &[Probe<'a>],
        touch_after: Duration,
    ) -> Result<Readings<'a>, StoreError> {
        let (items, sets) = distinct_items(probes);
        let mut query = Query {
            users: Vec::with_capacity(probes.len()),
            user_counts: vec![0; items.len()],
            members_up_to: vec![0; items.len()],
        };
        let has_user = |(number, probe): (usize, &Probe<'a>)| Some((number, probe.user?));
        let mut asked: Vec<_> = probes.iter().enumerate().filter_map(has_user).collect();
        asked.sort_unstable_by_key(|(number, _)| sets[*number]);
        for &(number, user) in &asked {
            let (set, wanted) = (sets[number], probes[number].members_up_to);
            query.users.push(user.as_str());
            query.user_counts[set] += 1;
            query.members_up_to[set] = query.members_up_to[set].max(wanted);
        }
        let keys = self.keys.sets(items.iter().copied());
        let fingerprints = item_filter::fingerprints(items.iter().copied());
        let arguments = (known_head, msgpack(&query), fingerprints);
        let (head, repairs, evicted, now, records, memberships, listed, members, tail): Reply =
            self.run_on(&scripts::READ, &keys, arguments).await?;

        let records = records.chunks(RECORD_BYTES).map(ItemRecord::read);
        let records = records.collect::<Result<Vec<_>, _>>()?;
        if records.len() != items.len() || memberships.len() != asked.len() {
            return Err(StoreError::Corrupt("item records of the wrong size".into()));
        }
        let mut of_probes = vec![NOT_MEMBER; probes.len()];
        for ((number, _), membership) in asked.into_iter().zip(memberships) {
            of_probes[number] = membership;
        }
        let readings = sets.into_iter().zip(of_probes);
        let readings = readings.map(|(set, membership)| held(records[set].count, membership));
        let listed = listed.into_iter().map(|number| items[number - 1]);
        let touch_before = now - touch_after.as_millis() as i64;
        let to_touch = (items.iter().zip(&records))
            .filter(|(_, record)| record.count != COLD_COUNT && record.used < touch_before);
        Ok(Readings {
            head,
            repairs,
            tail: tail.map(outbox::records).transpose()?,
            readings: readings.collect::<Result<_, _>>()?,
            members: listed.zip(members).collect(),
            evicted,
            to_touch: to_touch.map(|(&item, _)| item.clone()).collect(),
        })
    }

    /// Records that items were used, which keeps them resident.
    pub async fn touch(&mut self, items: &[Item]) -> Result<(), StoreError> {
        let sets = self.keys.sets(items);
        self.run_on(&scripts::TOUCH, &sets, NO_ARGUMENTS).await
    }
}

/// The distinct items, and for each probe the index of its item among them.
fn distinct_items<'a>(probes: &[Probe<'a>]) -> (Vec<&'a Item>, Vec<usize>) {
    let mut indexes = HashMap::with_capacity(probes.len());
    let mut items = Vec::with_capacity(probes.len());
    let index = |probe: &Probe<'a>| {
        *indexes.entry(probe.item).or_insert_with(|| {
            items.push(probe.item);
            items.len() - 1
        })
    };
    let of_probes = probes.iter().map(index).collect();
    (items, of_probes)
}

fn held(count: i64, membership: u8) -> Result<Held, StoreError> {
    let active = membership == MEMBER;
    match membership {
        _ if count < 0 => Ok(Held::Nothing),
        MAYBE_MEMBER => Ok(Held::Count(count)),
        MEMBER | NOT_MEMBER => Ok(Held::All(Reading { count, active })),
        _ => Err(StoreError::Corrupt("an unknown kind of membership".into())),
    }
}
