//! Batched reads of the items that are not cold, and of those that the roster shows to be empty.

use std::time::Duration;

use like_core::{Item, Version};
use like_events::Id;
use redis::Value;

use crate::{
    Record, Session, StoreError, outbox, roster, scripts,
    sets::{ItemRecord, distinct},
};

/// read.lua's word on a user who may be among the members that a partial set misses.
const UNKNOWN: u8 = 2;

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
    /// Grows whenever a set changes other than through the outbox.
    pub mended: i64,
    /// The outbox from the known head to this one, unless that is too much or has been trimmed.
    pub tail: Option<Vec<Record>>,
    /// For each probe in order.
    pub readings: Vec<Held>,
    /// Some of the sets that were wanted, with a member on each line.
    pub members: Vec<(&'a Item, String)>,
    /// A ledger at this position or later has every change of what Redis does not hold.
    pub evicted: Version,
    /// Resident items whose use should be noted again.
    pub unnoted: Vec<Item>,
}

impl Session {
    /// Answers probes, and returns what was written after the head that the caller knows.
    pub async fn read<'a>(
        &mut self,
        known: Version,
        probes: &[Probe<'a>],
        note_after: Duration,
    ) -> Result<Readings<'a>, StoreError> {
        let (sets, places) = distinct(probes.iter().map(|probe| probe.item));
        // The users go grouped by set, so that one command looks for all of a set's.
        let mut plan = vec![[0u16; 2]; sets.len()];
        let mut asked: Vec<(usize, usize, &Id)> = Vec::with_capacity(probes.len());
        for (number, (probe, &place)) in probes.iter().zip(&places).enumerate() {
            if let Some(user) = probe.user {
                let [users, members] = &mut plan[place];
                (*users, *members) = (*users + 1, probe.members_up_to.max(*members));
                asked.push((place, number, user));
            }
        }
        asked.sort_unstable_by_key(|(place, ..)| *place);

        let keys = &self.keys;
        let mut call = scripts::READ.call(5 + sets.len());
        call.arg(&keys.meta)
            .arg(&keys.items)
            .arg(&keys.outbox)
            .arg(&keys.roster)
            .arg(&keys.removals);
        self.add_sets(&mut call, sets.iter().copied());
        let plan: Vec<u8> = plan
            .into_iter()
            .flatten()
            .flat_map(u16::to_le_bytes)
            .collect();
        let prints = sets
            .iter()
            .map(|item| roster::print(&item.action, item.id.as_str()));
        call.arg(keys.epoch).arg(known).arg(plan);
        call.arg(prints.collect::<Vec<_>>().as_flattened());
        for (.., user) in &asked {
            call.arg(user.as_str());
        }
        type Reply = (
            i64,
            i64,
            i64,
            i64,
            Vec<u8>,
            Vec<u8>,
            Vec<u8>,
            String,
            Option<Value>,
        );
        let (head, mended, evicted, now, records, found, listed, lists, tail): Reply =
            self.run(&scripts::READ, &call).await?;

        let records: Vec<_> = records.as_chunks().0.iter().map(ItemRecord::from).collect();
        if records.len() != sets.len() || found.len() != asked.len() {
            return Err(StoreError::Corrupt(
                "an item record of the wrong size".into(),
            ));
        }
        let held = |place: usize, found: u8| match records[place].count {
            ..0 => Held::Nothing,
            count if found == UNKNOWN => Held::Count(count),
            count => Held::All(Reading {
                count,
                active: found == 1,
            }),
        };
        let mut readings: Vec<_> = places.into_iter().map(|place| held(place, 0)).collect();
        for ((place, number, _), found) in asked.into_iter().zip(found) {
            readings[number] = held(place, found);
        }
        let listed = listed
            .as_chunks()
            .0
            .iter()
            .map(|&set| sets[usize::from(u16::from_le_bytes(set))]);
        let members = listed.zip(lists.split('\0').map(String::from)).collect();
        let noted_since = now - note_after.as_millis() as i64;
        let unnoted = (sets.into_iter().zip(records))
            .filter(|(_, record)| record.count >= 0 && record.used < noted_since);
        Ok(Readings {
            head,
            mended,
            tail: tail.map(outbox::records).transpose()?,
            readings,
            members,
            evicted,
            unnoted: unnoted.map(|(item, _)| item.clone()).collect(),
        })
    }

    /// Notes that items were used, which keeps them resident.
    pub async fn touch(&mut self, items: &[Item]) -> Result<(), StoreError> {
        let mut call = scripts::TOUCH.call(2 + items.len());
        call.arg(&self.keys.meta).arg(&self.keys.items);
        self.add_sets(&mut call, items);
        call.arg(self.keys.epoch);
        self.run(&scripts::TOUCH, &call).await
    }
}
