//! What the counts must be, worked out from the generator's own history.
//!
//! A reply must include every write that was acknowledged before its request was sent, and may
//! include any that was sent before it arrived. With nothing in flight, that leaves one answer.
//!
//! Writes come in rounds, each of only likes or only unlikes, so an edge changes once in a round.

mod replies;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Instant;

use anyhow::{Result, ensure};

use crate::load::{Edge, Exchange, History, ITEMS, Ids};
use crate::stock::Stock;

/// The tries at one change.
struct Tries {
    count: u32,
    first_sent: Instant,
    first_acknowledged: Option<Instant>,
}

/// One item's changes in this round. The times are sorted.
#[derive(Clone, Default)]
struct Item {
    stocked: u32,
    /// Its count when the round began.
    before: i64,
    sent: Vec<Instant>,
    acknowledged: Vec<Instant>,
}

pub struct Model {
    pub ids: Ids,
    items: Vec<Item>,
    /// The states that earlier rounds left.
    earlier: HashMap<Edge, bool>,
    /// The state that this round's writes ask for.
    liking: bool,
    changes: HashMap<Edge, Tries>,
}

impl Model {
    /// Begins with a round of likes.
    pub fn new(stock: Stock) -> Self {
        let mut items = vec![Item::default(); stock.items.max(ITEMS) as usize + 1];
        for (item, count) in stock.counts() {
            let item = &mut items[item as usize];
            (item.stocked, item.before) = (count, count.into());
        }
        Self {
            ids: Ids::Int,
            items,
            earlier: HashMap::new(),
            liking: true,
            changes: HashMap::new(),
        }
    }

    /// Begins a round of likes or of unlikes. No write of the last one may be in doubt.
    pub fn begin_round(&mut self, liking: bool) {
        for (edge, _) in self.changes.drain() {
            self.earlier.insert(edge, self.liking);
            self.items[edge.item as usize].before += if self.liking { 1 } else { -1 };
        }
        self.liking = liking;
        self.sort_by_item();
    }

    /// Takes in the writes of these loads.
    pub fn note(&mut self, histories: &[&History]) {
        for (edge, exchange) in histories.iter().flat_map(|history| history.writes()) {
            self.note_write(edge, exchange);
        }
        self.sort_by_item();
    }

    /// Checks a load's sampled replies. All loads that ran beside it must have been noted.
    pub fn check_replies(&self, history: &History) -> Result<()> {
        history.check_samples(|sample| self.check_reply(sample))
    }

    /// How many edges this round has changed, if none is in doubt.
    pub fn changed(&self) -> usize {
        self.changes.len()
    }

    /// The writes that were refused and never acknowledged.
    pub fn in_doubt(&self) -> Vec<Edge> {
        let unsure =
            |(edge, tries): (&Edge, &Tries)| tries.first_acknowledged.is_none().then_some(*edge);
        self.changes.iter().filter_map(unsure).collect()
    }

    /// What the counts of these items may add up to by now.
    pub fn sum(&self, items: impl IntoIterator<Item = u32>) -> RangeInclusive<i64> {
        let now = Instant::now();
        let counts = items.into_iter().map(|item| self.count(item, now, now));
        counts.fold(0..=0, |a, b| a.start() + b.start()..=a.end() + b.end())
    }

    pub fn total(&self) -> RangeInclusive<i64> {
        self.sum(1..self.items.len() as u32)
    }

    /// Checks the business column, given as every item's count in the order of their ids.
    pub fn check_column(&self, counts: &[i64]) -> Result<()> {
        ensure!(counts.len() == ITEMS as usize, "the table has lost rows");
        let now = Instant::now();
        for (item, count) in (1..).zip(counts) {
            let allowed = self.count(item, now, now);
            ensure!(
                allowed.contains(count),
                "the column of item {item} is {count}, not in {allowed:?}"
            );
        }
        Ok(())
    }

    /// The edge's state when the round began.
    fn was_active(&self, edge: Edge) -> bool {
        let stocked = (self.items.get(edge.item as usize)).map_or(0, |item| item.stocked);
        (self.earlier.get(&edge).copied()).unwrap_or(Stock::index(edge) < stocked)
    }

    fn note_write(&mut self, edge: Edge, exchange: &Exchange) {
        if self.was_active(edge) == self.liking {
            return;
        }
        let tries = self.changes.entry(edge).or_insert(Tries {
            count: 0,
            first_sent: exchange.sent,
            first_acknowledged: None,
        });
        tries.count += 1;
        tries.first_sent = tries.first_sent.min(exchange.sent);
        if !exchange.refused {
            let first = tries.first_acknowledged.get_or_insert(exchange.answered);
            *first = exchange.answered.min(*first);
        }
    }

    fn sort_by_item(&mut self) {
        for item in &mut self.items {
            item.sent.clear();
            item.acknowledged.clear();
        }
        for (edge, tries) in &self.changes {
            let item = &mut self.items[edge.item as usize];
            item.sent.push(tries.first_sent);
            item.acknowledged.extend(tries.first_acknowledged);
        }
        for item in &mut self.items {
            item.sent.sort_unstable();
            item.acknowledged.sort_unstable();
        }
    }

    /// The counts that a request may see between these two moments.
    fn count(&self, item: u32, sent: Instant, answered: Instant) -> RangeInclusive<i64> {
        let Some(item) = self.items.get(item as usize) else {
            return 0..=0;
        };
        let certain = item.acknowledged.partition_point(|at| *at < sent) as i64;
        let possible = item.sent.partition_point(|at| *at <= answered) as i64;
        match self.liking {
            true => item.before + certain..=item.before + possible,
            false => item.before - possible..=item.before - certain,
        }
    }

    /// Whether an exchange may see an edge in this state.
    fn may_see(&self, edge: Edge, active: bool, during: &Exchange) -> bool {
        match self.changes.get(&edge) {
            None => active == self.was_active(edge),
            Some(tries) if active == self.liking => tries.first_sent <= during.answered,
            Some(tries) => tries.first_acknowledged.is_none_or(|at| at >= during.sent),
        }
    }
}
