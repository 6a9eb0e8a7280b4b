//! The read cache holds the count of each item that is being read, and a filter of its members.
//!
//! It is never stale. Every change to a set is in the outbox, and every batch of reads fetches the
//! outbox since the previous batch. So a batch is answered as of an instant after its requests arrived.
//! Redis is probed only for items that are not cached, and for users whom a filter cannot rule out.

mod filter;
mod item_map;
mod member_scan;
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
    filter::{Fingerprint, MemberFilter},
    item_map::ItemMap,
    member_scan::MemberScan,
};
use crate::{outbox, residency::SMALL_SET};

/// For all partitions of a process together. They come to about 26 MB.
const MAX_ITEMS: usize = 220_000;
/// A probe costs about as much as reading this many members. A set gets its filter once its probes
/// have cost as much as reading all of it would.
const MEMBERS_PER_PROBE: u32 = 16;
/// Large sets may take this many eighths of the bytes, so that they never keep new items out.
const EIGHTHS_FOR_LARGE: usize = 7;
const PRUNE_EVERY: Duration = Duration::from_secs(5);

struct CachedItem {
    count: i64,
    /// Holds every member, and some who have left.
    filter: Option<MemberFilter>,
    /// The cost, in members, of the probes since the item last had a filter.
    probe_cost: u32,
    /// When the item was last probed, in milliseconds. Regular probes keep Redis from evicting it.
    probed_at: u32,
}

pub struct ReadCache {
    items: ItemMap<CachedItem>,
    /// The version as of which `items` is right.
    head: Version,
    /// A repair changes sets without the outbox, and raises this number in Redis to empty every cache.
    generation: i64,
    hasher: RandomState,
    /// For each set that is being scanned: the scan's number, and who has joined since it began.
    joined: HashMap<Item, (u64, MemberFilter)>,
    scans: u64,
    /// Scans for the caller to start.
    pub new_scans: Vec<MemberScan>,
    /// An upper bound on what the filters take.
    filter_bytes: usize,
    max_bytes: usize,
    max_items: usize,
    /// An item or a filter did not fit since the last pruning.
    needs_pruning: bool,
    started: Instant,
    pruned: Instant,
}

/// A batch of reads, with the answers that the cache had before Redis was asked.
pub struct Plan<'a> {
    reads: Vec<(&'a Item, Option<&'a Id>)>,
    /// `None` for each probe.
    readings: Vec<Option<Reading>>,
    pub probes: Vec<Probe<'a>>,
    now: u32,
    probe_after: u32,
}

impl ReadCache {
    /// `bytes` bounds the filters and long ids of all partitions together.
    pub fn new(partitions: u16, bytes: usize) -> Self {
        Self {
            items: ItemMap::default(),
            head: 0,
            generation: 0,
            hasher: RandomState::default(),
            joined: HashMap::default(),
            scans: 0,
            new_scans: Vec::new(),
            filter_bytes: 0,
            max_bytes: bytes / usize::from(partitions),
            max_items: MAX_ITEMS / usize::from(partitions),
            needs_pruning: false,
            started: Instant::now(),
            pruned: Instant::now(),
        }
    }

    /// The head after which the cache needs the outbox, or 0 if it needs none.
    pub fn head(&self) -> Version {
        if self.items.is_empty() { 0 } else { self.head }
    }

    /// Answers what it can of some pages. Items that were last probed over `probe_after` ago are probed.
    pub fn plan<'a>(
        &mut self,
        pages: impl Iterator<Item = (&'a [Item], Option<&'a Id>)> + Clone,
        probe_after: Duration,
    ) -> Plan<'a> {
        let size = pages.clone().map(|(items, _)| items.len()).sum();
        let mut fingerprints = Vec::with_capacity(size);
        let mut plan = Plan {
            reads: Vec::with_capacity(size),
            readings: Vec::new(),
            probes: Vec::new(),
            now: self.started.elapsed().as_millis() as u32,
            probe_after: probe_after.as_millis() as u32,
        };
        for (items, user) in pages {
            plan.reads.extend(items.iter().map(|item| (item, user)));
            let fingerprint = user.map(|user| Fingerprint::of(user.as_str(), &self.hasher));
            fingerprints.resize(plan.reads.len(), fingerprint);
        }
        let cached = self.items.get_all(plan.reads.iter().map(|(item, _)| *item));
        let reading = |(cached, fingerprint): (Option<&CachedItem>, Option<Fingerprint>)| {
            let cached = cached.filter(|cached| plan.is_recent(cached))?;
            let filter = cached.filter.as_ref();
            let is_out = |user| filter.is_some_and(|filter| !filter.may_contain(user));
            fingerprint.is_none_or(is_out).then_some(Reading {
                count: cached.count,
                active: false,
            })
        };
        plan.readings = cached.into_iter().zip(fingerprints).map(reading).collect();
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

    /// Counts a probe for a user. Returns the largest set whose members Redis should now send too.
    fn pay_for_probe(&mut self, item: &Item) -> u16 {
        let (count, probe_cost) = match self.items.get_mut(item) {
            None => (0, MEMBERS_PER_PROBE),
            Some(cached) if cached.filter.is_some() => return 0,
            Some(cached) => {
                cached.probe_cost = cached.probe_cost.saturating_add(MEMBERS_PER_PROBE);
                (cached.count, cached.probe_cost)
            }
        };
        if count <= SMALL_SET {
            // Without room for its filter, a set would be listed in vain again and again.
            let wanted = probe_cost.min(SMALL_SET as u32) as u16;
            return if self.has_spare_bytes() { wanted } else { 0 };
        }
        if i64::from(probe_cost) >= count && !self.joined.contains_key(item) {
            self.begin_scan(item, count as usize);
        }
        0
    }

    fn begin_scan(&mut self, item: &Item, size: usize) {
        let bytes = MemberFilter::bytes_for(size);
        if self.bytes() + bytes > self.max_bytes / 8 * EIGHTHS_FOR_LARGE {
            self.needs_pruning = true;
            return;
        }
        self.filter_bytes += bytes;
        self.scans += 1;
        let joined = (self.scans, MemberFilter::new(size));
        self.joined.insert(item.clone(), joined);
        self.new_scans.push(MemberScan {
            item: item.clone(),
            number: self.scans,
            since: self.head,
            size,
            hasher: self.hasher.clone(),
            filter: None,
        });
    }

    pub fn awaits_scans(&self) -> bool {
        !self.joined.is_empty()
    }

    pub fn finish_scan(&mut self, scan: MemberScan) {
        let Entry::Occupied(joined) = self.joined.entry(scan.item) else {
            return;
        };
        if joined.get().0 != scan.number {
            return;
        }
        let (item, (_, mut filter)) = joined.remove_entry();
        if let Some(cached) = self.items.get_mut(&item) {
            cached.probe_cost = 0;
            cached.filter = scan.filter.map(|listed| {
                filter.join(&listed);
                filter
            });
        }
    }

    /// Brings the cache to Redis's head and answers the plan as of it. If the cache could not
    /// follow the outbox, it starts afresh and the reads need a new plan.
    pub fn answer(&mut self, mut plan: Plan<'_>, found: &Readings<'_>) -> Option<Vec<Held>> {
        let was_repaired = found.repairs != self.generation;
        (self.head, self.generation) = (found.head, found.repairs);
        match found.tail.as_ref().filter(|_| !was_repaired) {
            Some(tail) => self.follow(tail, &mut plan),
            None => {
                (self.items, self.filter_bytes) = (ItemMap::default(), 0);
                self.joined.clear();
                self.new_scans.clear();
                if plan.probes.len() < plan.reads.len() {
                    return None;
                }
            }
        }
        if self.needs_pruning && self.pruned.elapsed() > PRUNE_EVERY {
            self.prune(&plan);
        }
        for (probe, held) in plan.probes.iter().zip(&found.readings) {
            self.store_count(probe.item, held.count(), &plan);
        }
        for (item, members) in &found.members {
            self.store_members(item, members);
        }
        let mut probed = found.readings.iter().copied();
        let held = |reading: Option<Reading>| {
            (reading.map(Held::All).or_else(|| probed.next())).unwrap_or(Held::Nothing)
        };
        Some(plan.readings.into_iter().map(held).collect())
    }

    /// Applies writes to the cache, and to the answers that were taken from it before them.
    fn follow(&mut self, tail: &[Record], plan: &mut Plan<'_>) {
        let mut counts: HashMap<&Item, i64> = HashMap::default();
        let mut edges: HashMap<(&Item, &str), bool> = HashMap::default();
        for (_, entry) in outbox::entries(tail).filter(|(_, entry)| entry.changed) {
            let write = &entry.write;
            if let (Op::On, Some((_, joined))) = (write.op, self.joined.get_mut(&write.item)) {
                joined.add(Fingerprint::of(write.user_text(), &self.hasher));
            }
            let Some(cached) = self.items.get_mut(&write.item) else {
                continue;
            };
            cached.count = entry.count;
            if let (Op::On, Some(filter)) = (write.op, &mut cached.filter) {
                filter.add(Fingerprint::of(write.user_text(), &self.hasher));
                cached.filter.take_if(|filter| filter.is_full());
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

    fn store_count(&mut self, item: &Item, count: Option<i64>, plan: &Plan<'_>) {
        let Some(count) = count else {
            self.items.remove(item);
            return;
        };
        if let Some(cached) = self.items.get_mut(item) {
            cached.count = count;
            if !plan.is_recent(cached) {
                cached.probed_at = plan.now;
            }
            if count == 0 {
                cached.filter = Some(MemberFilter::new(0));
            }
            return;
        }
        if self.items.len() >= self.max_items || !self.has_spare_bytes() {
            self.needs_pruning = true;
            return;
        }
        let cached = CachedItem {
            count,
            filter: (count == 0).then(|| MemberFilter::new(0)),
            probe_cost: MEMBERS_PER_PROBE,
            probed_at: plan.now,
        };
        self.items.insert(item, cached);
    }

    /// Forgets the items that have not been read recently.
    fn prune(&mut self, plan: &Plan<'_>) {
        (self.pruned, self.needs_pruning) = (Instant::now(), false);
        self.items.retain(|cached| plan.is_recent(cached));
        let filters = (self.items.values()).filter_map(|cached| cached.filter.as_ref());
        let begun = self.joined.values().map(|(_, filter)| filter);
        self.filter_bytes = filters.chain(begun).map(MemberFilter::bytes).sum();
    }

    fn store_members(&mut self, item: &Item, members: &str) {
        let has_room = self.has_spare_bytes();
        let Some(cached) = self.items.get_mut(item) else {
            return;
        };
        cached.probe_cost = 0;
        if has_room {
            // A tally has a count and no members.
            let size = if members.is_empty() { 0 } else { cached.count };
            let mut filter = MemberFilter::new(size as usize);
            members
                .split_terminator('\n')
                .for_each(|user| filter.add(Fingerprint::of(user, &self.hasher)));
            self.filter_bytes += filter.bytes();
            cached.filter = Some(filter);
        }
    }

    fn bytes(&self) -> usize {
        self.filter_bytes + self.items.key_bytes()
    }

    fn has_spare_bytes(&mut self) -> bool {
        let has_some = self.bytes() < self.max_bytes;
        self.needs_pruning |= !has_some;
        has_some
    }
}

impl Plan<'_> {
    fn is_recent(&self, cached: &CachedItem) -> bool {
        self.now.wrapping_sub(cached.probed_at) < self.probe_after
    }
}
