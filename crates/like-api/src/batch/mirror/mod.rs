//! This instance's copy of the counts that are being read, and of who is not in their sets.
//!
//! It is exact, not a cache with a lifetime. Every change to a set is in the outbox, and every batch
//! of reads still asks Redis for the outbox since the last batch. So a batch is answered as of an
//! instant after its requests arrived, and Redis looks only for what the mirror cannot say: items
//! that it lacks, and users who may be in a set.

mod filter;
mod item_map;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use foldhash::{HashMap, quality::RandomState};
use like_events::Id;
use like_log::{Item, Op, Version};
use like_redis::{Probe, Reading, Readings, Record};

use self::{
    filter::{Filter, Print},
    item_map::ItemMap,
};

/// The bounds for all partitions of a process together. They come to about 50 MB.
const MAX_ITEMS: usize = 220_000;
const MAX_BYTES: usize = 24 << 20;
/// A probe costs Redis about as much as listing this many members. A set gets its filter once its
/// probes have cost as much as listing it would.
const MEMBERS_PER_PROBE: u16 = 16;
/// Listing a larger set would block Redis for too long.
const LARGEST_FILTER: u16 = 16_000;
const PRUNE_EVERY: Duration = Duration::from_secs(5);

struct Known {
    count: i64,
    /// Holds every member, and some who have left.
    filter: Option<Filter>,
    /// What probes have cost since there was a filter, in members.
    spent: u16,
    /// When Redis was last asked, in milliseconds. That is what keeps the item resident there.
    asked_at: u32,
}

pub struct Mirror {
    items: ItemMap<Known>,
    /// The version as of which `items` is right.
    head: Version,
    mended: i64,
    hasher: RandomState,
    /// An upper bound on what the filters take.
    filter_bytes: usize,
    shares: usize,
    started: Instant,
    pruned: Instant,
}

/// A batch of reads, with the answers that the mirror had before Redis was asked.
pub struct Plan<'a> {
    reads: Vec<(&'a Item, Option<&'a Id>)>,
    /// `None` for each probe.
    readings: Vec<Option<Reading>>,
    pub probes: Vec<Probe<'a>>,
    now: u32,
    ask_after: u32,
}

impl Mirror {
    pub fn new(partitions: u16) -> Self {
        Self {
            items: ItemMap::default(),
            head: 0,
            mended: 0,
            hasher: RandomState::default(),
            filter_bytes: 0,
            shares: partitions.into(),
            started: Instant::now(),
            pruned: Instant::now(),
        }
    }

    /// The head after which the mirror needs the outbox, or 0 if it needs none.
    pub fn head(&self) -> Version {
        if self.items.is_empty() { 0 } else { self.head }
    }

    /// Plans pages of reads. An item about which Redis has not been asked for `ask_after` is probed.
    pub fn plan<'a>(
        &mut self,
        pages: impl Iterator<Item = (&'a [Item], Option<&'a Id>)> + Clone,
        ask_after: Duration,
    ) -> Plan<'a> {
        let size = pages.clone().map(|(items, _)| items.len()).sum();
        let mut prints = Vec::with_capacity(size);
        let mut plan = Plan {
            reads: Vec::with_capacity(size),
            readings: Vec::new(),
            probes: Vec::new(),
            now: self.started.elapsed().as_millis() as u32,
            ask_after: ask_after.as_millis() as u32,
        };
        for (items, user) in pages {
            plan.reads.extend(items.iter().map(|item| (item, user)));
            let print = user.map(|user| Print::of(user.as_str(), &self.hasher));
            prints.resize(plan.reads.len(), print);
        }
        let known = self.items.get_all(plan.reads.iter().map(|(item, _)| *item));
        let reading = |(known, print): (Option<&Known>, Option<Print>)| {
            let known = known.filter(|known| plan.is_recent(known))?;
            let is_out = |print| known.filter.as_ref().is_some_and(|f| !f.may_hold(print));
            print.is_none_or(is_out).then_some(Reading {
                count: known.count,
                active: false,
            })
        };
        plan.readings = known.into_iter().zip(prints).map(reading).collect();
        // Without room for its filter, a set would be listed in vain again and again.
        let has_room = self.has_spare_bytes();
        for (&(item, user), reading) in plan.reads.iter().zip(&plan.readings) {
            if reading.is_none() {
                let known = self.items.get_mut(item);
                let paid = known.map_or(MEMBERS_PER_PROBE, Known::pay_for_probe);
                plan.probes.push(Probe {
                    item,
                    user,
                    members_up_to: if has_room { paid } else { 0 },
                });
            }
        }
        plan
    }

    /// Brings the mirror to Redis's head and answers the plan as of it: `None` for a cold item.
    /// If the mirror could not follow the outbox, it starts afresh and the reads need a new plan.
    pub fn answer(
        &mut self,
        mut plan: Plan<'_>,
        found: &Readings<'_>,
    ) -> Option<Vec<Option<Reading>>> {
        let followed = found.tail.as_ref().filter(|_| found.mended == self.mended);
        (self.head, self.mended) = (found.head, found.mended);
        match followed {
            Some(tail) => self.follow(tail, &mut plan),
            None => {
                (self.items, self.filter_bytes) = (ItemMap::default(), 0);
                if plan.probes.len() < plan.reads.len() {
                    return None;
                }
            }
        }
        for (probe, reading) in plan.probes.iter().zip(&found.readings) {
            self.learn(probe.item, *reading, &plan);
        }
        for (item, members) in &found.members {
            self.learn_members(item, members);
        }
        let probed = plan.readings.iter_mut().filter(|reading| reading.is_none());
        probed
            .zip(&found.readings)
            .for_each(|(slot, reading)| *slot = *reading);
        Some(plan.readings)
    }

    /// Applies writes to the mirror, and to the answers that were taken from it before them.
    fn follow(&mut self, tail: &[Record], plan: &mut Plan<'_>) {
        let mut counts: HashMap<&Item, i64> = HashMap::default();
        let mut edges: HashMap<(&Item, &str), bool> = HashMap::default();
        for entry in tail
            .iter()
            .flat_map(|record| &record.entries)
            .filter(|entry| entry.changed)
        {
            let write = &entry.write;
            let Some(known) = self.items.get_mut(&write.item) else {
                continue;
            };
            known.count = entry.count;
            if let (Op::On, Some(filter)) = (write.op, &mut known.filter) {
                filter.add(Print::of(write.user_text(), &self.hasher));
                known.filter.take_if(|filter| filter.is_full());
            }
            counts.insert(&write.item, entry.count);
            edges.insert((&write.item, write.user_text()), write.op == Op::On);
        }
        if counts.is_empty() {
            return;
        }
        for (&(item, user), reading) in plan.reads.iter().zip(&mut plan.readings) {
            if let (Some(reading), Some(&count)) = (reading, counts.get(item)) {
                let active =
                    user.is_some_and(|user| edges.get(&(item, user.as_str())) == Some(&true));
                *reading = Reading { count, active };
            }
        }
    }

    fn learn(&mut self, item: &Item, reading: Option<Reading>, plan: &Plan<'_>) {
        let Some(Reading { count, .. }) = reading else {
            self.items.remove(item);
            return;
        };
        if let Some(known) = self.items.get_mut(item) {
            known.count = count;
            if !plan.is_recent(known) {
                known.asked_at = plan.now;
            }
            if count == 0 {
                known.filter = Some(Filter::new(0));
            }
            return;
        }
        if self.is_full() && self.pruned.elapsed() > PRUNE_EVERY {
            self.pruned = Instant::now();
            self.items.retain(|known| plan.is_recent(known));
            let filters = self
                .items
                .values()
                .filter_map(|known| known.filter.as_ref());
            self.filter_bytes = filters.map(Filter::bytes).sum();
        }
        if !self.is_full() {
            let filter = (count == 0).then(|| Filter::new(0));
            let known = Known {
                count,
                filter,
                spent: MEMBERS_PER_PROBE,
                asked_at: plan.now,
            };
            self.items.insert(item, known);
        }
    }

    fn learn_members(&mut self, item: &Item, members: &str) {
        let has_room = self.has_spare_bytes();
        let Some(known) = self.items.get_mut(item) else {
            return;
        };
        known.spent = 0;
        if has_room {
            // A tally has a count and no members.
            let size = if members.is_empty() { 0 } else { known.count };
            let mut filter = Filter::new(size as usize);
            members
                .split_terminator('\n')
                .for_each(|user| filter.add(Print::of(user, &self.hasher)));
            self.filter_bytes += filter.bytes();
            known.filter = Some(filter);
        }
    }

    fn has_spare_bytes(&self) -> bool {
        self.filter_bytes + self.items.key_bytes() < MAX_BYTES / self.shares
    }

    fn is_full(&self) -> bool {
        self.items.len() >= MAX_ITEMS / self.shares || !self.has_spare_bytes()
    }
}

impl Known {
    /// Counts a probe, and returns the size up to which the set is now worth listing.
    fn pay_for_probe(&mut self) -> u16 {
        if self.filter.is_some() {
            return 0;
        }
        self.spent = (self.spent + MEMBERS_PER_PROBE).min(LARGEST_FILTER);
        self.spent
    }
}

impl Plan<'_> {
    fn is_recent(&self, known: &Known) -> bool {
        self.now.wrapping_sub(known.asked_at) < self.ask_after
    }
}
