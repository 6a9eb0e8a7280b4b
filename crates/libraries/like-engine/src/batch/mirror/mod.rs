//! This instance's copy of the counts that are being read, and of who is not in their sets.
//!
//! It is exact, not a cache with a lifetime. Every change to a set is in the outbox, and every batch
//! of reads still asks Redis for the outbox since the last batch. So a batch is answered as of an
//! instant after its requests arrived, and Redis looks only for what the mirror cannot say: items
//! that it lacks, and users who may be in a set.

mod filter;
mod item_map;
mod listing;
#[cfg(test)]
mod tests;

use std::{
    collections::hash_map::Entry,
    time::{Duration, Instant},
};

use foldhash::{HashMap, quality::RandomState};
use like_core::{Item, Op, Version};
use like_events::Id;
use like_redis::{Held, Probe, Reading, Readings, Record};

use self::{
    filter::{Filter, Print},
    item_map::ItemMap,
    listing::Listing,
};
use crate::residency::SMALL;

/// For all partitions of a process together. They come to about 26 MB.
const MAX_ITEMS: usize = 220_000;
/// A probe costs about as much as listing this many members. A set gets its filter once its probes
/// have cost as much as listing it would.
const MEMBERS_PER_PROBE: u32 = 16;
/// Large sets may take this many eighths of the bytes, so that they never keep new items out.
const EIGHTHS_FOR_LARGE: usize = 7;
const PRUNE_EVERY: Duration = Duration::from_secs(5);

struct Known {
    count: i64,
    /// Holds every member, and some who have left.
    filter: Option<Filter>,
    /// What probes have cost since there was a filter, in members.
    spent: u32,
    /// When Redis was last asked, in milliseconds. That is what keeps the item resident there.
    asked_at: u32,
}

pub struct Mirror {
    items: ItemMap<Known>,
    /// The version as of which `items` is right.
    head: Version,
    mended: i64,
    hasher: RandomState,
    /// For each set that is being listed: the listing's number, and who has joined since it began.
    joined: HashMap<Item, (u64, Filter)>,
    listings: u64,
    /// Those that are yet to be started.
    pub to_list: Vec<Listing>,
    /// An upper bound on what the filters take.
    filter_bytes: usize,
    max_bytes: usize,
    max_items: usize,
    /// Something has found no room since the last pruning.
    is_short: bool,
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
    /// `bytes` bounds the filters and long ids of all partitions together.
    pub fn new(partitions: u16, bytes: usize) -> Self {
        Self {
            items: ItemMap::default(),
            head: 0,
            mended: 0,
            hasher: RandomState::default(),
            joined: HashMap::default(),
            listings: 0,
            to_list: Vec::new(),
            filter_bytes: 0,
            max_bytes: bytes / usize::from(partitions),
            max_items: MAX_ITEMS / usize::from(partitions),
            is_short: false,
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
        for (&(item, user), reading) in plan.reads.iter().zip(&plan.readings) {
            if reading.is_none() {
                let members_up_to = user.map_or(0, |_| self.pay_for_probe(item));
                plan.probes.push(Probe {
                    item,
                    user,
                    members_up_to,
                });
            }
        }
        plan
    }

    /// Counts a probe for a user, and returns the size up to which Redis is now to list the set.
    fn pay_for_probe(&mut self, item: &Item) -> u16 {
        let (count, spent) = match self.items.get_mut(item) {
            None => (0, MEMBERS_PER_PROBE),
            Some(Known {
                filter: Some(_), ..
            }) => return 0,
            Some(Known { count, spent, .. }) => {
                *spent = spent.saturating_add(MEMBERS_PER_PROBE);
                (*count, *spent)
            }
        };
        if count <= SMALL {
            // Without room for its filter, a set would be listed in vain again and again.
            return if self.has_spare_bytes() {
                spent.min(SMALL as u32) as u16
            } else {
                0
            };
        }
        if i64::from(spent) >= count && !self.joined.contains_key(item) {
            self.begin_listing(item, count as usize);
        }
        0
    }

    fn begin_listing(&mut self, item: &Item, size: usize) {
        let bytes = Filter::bytes_for(size);
        if self.bytes() + bytes > self.max_bytes / 8 * EIGHTHS_FOR_LARGE {
            self.is_short = true;
            return;
        }
        self.filter_bytes += bytes;
        self.listings += 1;
        self.joined
            .insert(item.clone(), (self.listings, Filter::new(size)));
        self.to_list.push(Listing {
            item: item.clone(),
            number: self.listings,
            since: self.head,
            size,
            hasher: self.hasher.clone(),
            filter: None,
        });
    }

    pub fn awaits_listings(&self) -> bool {
        !self.joined.is_empty()
    }

    pub fn finish_listing(&mut self, listing: Listing) {
        let Entry::Occupied(joined) = self.joined.entry(listing.item) else {
            return;
        };
        if joined.get().0 != listing.number {
            return;
        }
        let (item, (_, mut filter)) = joined.remove_entry();
        if let Some(known) = self.items.get_mut(&item) {
            known.spent = 0;
            known.filter = listing.filter.map(|listed| {
                filter.join(&listed);
                filter
            });
        }
    }

    /// Brings the mirror to Redis's head and answers the plan as of it. If the mirror could not
    /// follow the outbox, it starts afresh and the reads need a new plan.
    pub fn answer(&mut self, mut plan: Plan<'_>, found: &Readings<'_>) -> Option<Vec<Held>> {
        let followed = found.tail.as_ref().filter(|_| found.mended == self.mended);
        (self.head, self.mended) = (found.head, found.mended);
        match followed {
            Some(tail) => self.follow(tail, &mut plan),
            None => {
                (self.items, self.filter_bytes) = (ItemMap::default(), 0);
                self.joined.clear();
                self.to_list.clear();
                if plan.probes.len() < plan.reads.len() {
                    return None;
                }
            }
        }
        if self.is_short && self.pruned.elapsed() > PRUNE_EVERY {
            self.prune(&plan);
        }
        for (probe, held) in plan.probes.iter().zip(&found.readings) {
            self.learn(probe.item, held.count(), &plan);
        }
        for (item, members) in &found.members {
            self.learn_members(item, members);
        }
        let mut probed = found.readings.iter().copied();
        let held = |reading: Option<Reading>| {
            (reading.map(Held::All).or_else(|| probed.next())).unwrap_or(Held::Nothing)
        };
        Some(plan.readings.into_iter().map(held).collect())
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
            if let (Op::On, Some((_, joined))) = (write.op, self.joined.get_mut(&write.item)) {
                joined.add(Print::of(write.user_text(), &self.hasher));
            }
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

    fn learn(&mut self, item: &Item, count: Option<i64>, plan: &Plan<'_>) {
        let Some(count) = count else {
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
        if self.items.len() >= self.max_items || !self.has_spare_bytes() {
            self.is_short = true;
            return;
        }
        let known = Known {
            count,
            filter: (count == 0).then(|| Filter::new(0)),
            spent: MEMBERS_PER_PROBE,
            asked_at: plan.now,
        };
        self.items.insert(item, known);
    }

    /// Forgets the items that have not been read lately.
    fn prune(&mut self, plan: &Plan<'_>) {
        (self.pruned, self.is_short) = (Instant::now(), false);
        self.items.retain(|known| plan.is_recent(known));
        let filters = self
            .items
            .values()
            .filter_map(|known| known.filter.as_ref());
        let begun = self.joined.values().map(|(_, filter)| filter);
        self.filter_bytes = filters.chain(begun).map(Filter::bytes).sum();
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

    fn bytes(&self) -> usize {
        self.filter_bytes + self.items.key_bytes()
    }

    fn has_spare_bytes(&mut self) -> bool {
        let has_some = self.bytes() < self.max_bytes;
        self.is_short |= !has_some;
        has_some
    }
}

impl Plan<'_> {
    fn is_recent(&self, known: &Known) -> bool {
        self.now.wrapping_sub(known.asked_at) < self.ask_after
    }
}
