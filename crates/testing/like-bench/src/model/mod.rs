//! What the counts must be, worked out from the generator's own history.
//!
//! A reply must include every write that was acknowledged before its request was sent, and may
//! include any that was sent before it arrived. With nothing in flight, that leaves one answer.
//! An edge may change once between two calls of [`Model::commit`].

mod lists;
mod replies;
#[cfg(test)]
mod tests;

use std::ops::RangeInclusive;
use std::time::Instant;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use crate::input::{Edge, ITEMS, Ids, Stock};
use crate::load::{Exchange, History};
pub use lists::Lists;

/// The requests that asked for one change of an edge.
struct Change {
    active: bool,
    tries: u32,
    first_sent: Instant,
    first_acknowledged: Option<Instant>,
}

/// When some changes were sent, and when they were acknowledged. Both lists are sorted.
#[derive(Default)]
struct Times {
    sent: Vec<Instant>,
    acknowledged: Vec<Instant>,
}

pub struct Model {
    ids: Ids,
    /// By item: the count of its stock, its committed count, and its likes plus its dislikes.
    stocked: Vec<i64>,
    counts: Vec<i64>,
    pub votes: Vec<i64>,
    /// The committed state of each edge that has changed.
    states: HashMap<Edge, bool>,
    changes: HashMap<Edge, Change>,
    /// `changes` by item and new state.
    times: HashMap<(u32, bool), Times>,
    pub lists: Lists,
}

impl Model {
    pub fn new(stock: Stock, posts: u32, ids: Ids) -> Self {
        let mut counts = vec![0; posts.max(ITEMS) as usize + 1];
        for (item, count) in stock.counts() {
            counts[item as usize] = count.into();
        }
        Self {
            ids,
            stocked: counts.clone(),
            votes: vec![0; counts.len()],
            counts,
            states: HashMap::default(),
            changes: HashMap::default(),
            times: HashMap::default(),
            lists: Lists::default(),
        }
    }

    pub fn items(&self) -> RangeInclusive<u32> {
        1..=self.counts.len() as u32 - 1
    }

    /// Commits writes that are known to have happened, and whose replies need no check.
    pub fn set(&mut self, edges: impl IntoIterator<Item = Edge>, active: bool) {
        for edge in edges {
            if self.was_active(edge) != active {
                self.states.insert(edge, active);
                self.counts[edge.item as usize] += if active { 1 } else { -1 };
            }
        }
    }

    /// Takes in the writes of a load.
    pub fn record(&mut self, history: &History) {
        for (edge, active, exchange) in history.writes() {
            if self.was_active(edge) == active {
                continue;
            }
            let change = self.changes.entry(edge).or_insert(Change {
                active,
                tries: 0,
                first_sent: exchange.sent,
                first_acknowledged: None,
            });
            change.tries += 1;
            change.first_sent = change.first_sent.min(exchange.sent);
            if !exchange.refused {
                let first = change.first_acknowledged.get_or_insert(exchange.answered);
                *first = exchange.answered.min(*first);
            }
        }
        self.times.clear();
        for (edge, change) in &self.changes {
            let times = self.times.entry((edge.item, change.active)).or_default();
            times.sent.push(change.first_sent);
            times.acknowledged.extend(change.first_acknowledged);
        }
        for times in self.times.values_mut() {
            times.sent.sort_unstable();
            times.acknowledged.sort_unstable();
        }
    }

    /// The writes that were refused and never acknowledged.
    pub fn in_doubt(&self) -> impl Iterator<Item = (Edge, bool)> {
        let changes = self.changes.iter();
        let unsure = changes.filter(|(_, change)| change.first_acknowledged.is_none());
        unsure.map(|(edge, change)| (*edge, change.active))
    }

    /// Makes the recorded writes final. None may be in doubt, and their replies must be checked.
    pub fn commit(&mut self) {
        for (edge, change) in std::mem::take(&mut self.changes) {
            self.set([edge], change.active);
        }
        self.times.clear();
    }

    /// What the counts of these items may add up to by now.
    pub fn sum(&self, items: impl IntoIterator<Item = u32>) -> RangeInclusive<i64> {
        let now = Instant::now();
        let counts = items.into_iter().map(|item| self.count(item, now, now));
        counts.fold(0..=0, |a, b| a.start() + b.start()..=a.end() + b.end())
    }

    /// Checks a count column, given as every item's count in order.
    pub fn check_column(&self, counts: &[i64]) -> Result<()> {
        ensure!(counts.len() == self.items().count(), "rows are missing");
        let now = Instant::now();
        for (item, count) in self.items().zip(counts) {
            let allowed = self.count(item, now, now);
            let is_right = allowed.contains(count);
            ensure!(is_right, "the column of {item} is {count}, not {allowed:?}");
        }
        Ok(())
    }

    fn was_active(&self, edge: Edge) -> bool {
        let is_stocked = i64::from(Stock::index(edge)) < self.stocked[edge.item as usize];
        self.states.get(&edge).copied().unwrap_or(is_stocked)
    }

    /// The counts that a request may see between these two moments.
    fn count(&self, item: u32, sent: Instant, answered: Instant) -> RangeInclusive<i64> {
        let certain_and_possible = |times: &Times| {
            let certain = times.acknowledged.partition_point(|at| *at < sent);
            let possible = times.sent.partition_point(|at| *at <= answered);
            (certain as i64, possible as i64)
        };
        let times = [true, false].map(|active| self.times.get(&(item, active)));
        let [added, removed] = times.map(|times| times.map_or((0, 0), certain_and_possible));
        let count = self.counts[item as usize];
        count + added.0 - removed.1..=count + added.1 - removed.0
    }

    /// Whether an exchange may see an edge in this state.
    fn may_see(&self, edge: Edge, active: bool, during: &Exchange) -> bool {
        match self.changes.get(&edge) {
            None => active == self.was_active(edge),
            Some(change) if active == change.active => change.first_sent <= during.answered,
            Some(change) => change.first_acknowledged.is_none_or(|at| at >= during.sent),
        }
    }
}
