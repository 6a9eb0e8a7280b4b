//! What the counts must be, worked out from the generator's own history.
//!
//! A reply must include every like that was acknowledged before its request was sent, and may
//! include any that was sent before it arrived. With nothing in flight, that leaves one answer.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use crate::load::{Edge, Exchange, History, ITEMS, Request, Sample};
use crate::stock::Stock;

/// The tries at one like that the stock does not hold.
struct Tries {
    count: u32,
    first_sent: Instant,
    first_acknowledged: Option<Instant>,
}

/// One item's likes. The times are sorted.
#[derive(Clone, Default)]
struct Item {
    stocked: u32,
    sent: Vec<Instant>,
    acknowledged: Vec<Instant>,
}

pub struct Model {
    items: Vec<Item>,
    added: HashMap<Edge, Tries>,
}

impl Model {
    pub fn new(stock: Stock) -> Self {
        let mut items = vec![Item::default(); ITEMS as usize + 1];
        for (item, count) in stock.counts() {
            items[item as usize].stocked = count;
        }
        Self {
            items,
            added: HashMap::new(),
        }
    }

    /// Takes in the likes of these loads.
    pub fn note(&mut self, histories: &[&History]) {
        for exchange in histories.iter().flat_map(|history| &history.exchanges) {
            self.note_like(exchange);
        }
        self.sort_by_item();
    }

    /// Checks a load's sampled replies. All loads that ran beside it must have been noted.
    pub fn check_replies(&self, history: &History) -> Result<()> {
        history.check_samples(|sample| self.check_reply(sample))
    }

    /// How many likes there are beyond the stock, if none is in doubt.
    pub fn added(&self) -> usize {
        self.added.len()
    }

    /// The likes that were refused and never acknowledged.
    pub fn in_doubt(&self) -> Vec<Edge> {
        let unsure =
            |(edge, tries): (&Edge, &Tries)| tries.first_acknowledged.is_none().then_some(*edge);
        self.added.iter().filter_map(unsure).collect()
    }

    /// The least that an item's count can be by now.
    pub fn least(&self, item: u32) -> i64 {
        let item = &self.items[item as usize];
        i64::from(item.stocked) + item.acknowledged.len() as i64
    }

    pub fn least_total(&self) -> i64 {
        (1..=ITEMS).map(|item| self.least(item)).sum()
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

    fn stocked(&self, edge: Edge) -> bool {
        Stock::index(edge) < self.items[edge.item as usize].stocked
    }

    fn note_like(&mut self, exchange: &Exchange) {
        let Some(edge) = exchange.edge.filter(|edge| !self.stocked(*edge)) else {
            return;
        };
        let tries = self.added.entry(edge).or_insert(Tries {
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
        for (edge, tries) in &self.added {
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
        let item = &self.items[item as usize];
        let certain = item.acknowledged.partition_point(|at| *at < sent);
        let possible = item.sent.partition_point(|at| *at <= answered);
        let stocked = i64::from(item.stocked);
        stocked + certain as i64..=stocked + possible as i64
    }

    /// The states of an edge that an exchange may see.
    fn active(&self, edge: Edge, during: &Exchange) -> RangeInclusive<bool> {
        match self.added.get(&edge) {
            None => self.stocked(edge)..=self.stocked(edge),
            Some(tries) => {
                let certain = tries.first_acknowledged.is_some_and(|at| at < during.sent);
                certain..=(tries.first_sent <= during.answered)
            }
        }
    }

    fn check_reply(&self, sample: &Sample) -> Result<()> {
        let exchange = &sample.exchange;
        let reply: Value = serde_json::from_slice(&sample.body)?;
        let check_count = |item: u32, count: &Value| {
            let allowed = self.count(item, exchange.sent, exchange.answered);
            ensure!(
                count.as_i64().is_some_and(|count| allowed.contains(&count)),
                "the count of item {item} is not in {allowed:?}"
            );
            Ok(())
        };
        match &sample.request {
            Request::Like(edge) => {
                ensure!(reply["active"] == true, "the like is not active");
                if *self.active(*edge, exchange).start() {
                    ensure!(reply["changed"] == false, "a second like changed something");
                } else if self.added.get(edge).is_some_and(|tries| tries.count == 1) {
                    ensure!(reply["changed"] == true, "a first like changed nothing");
                }
                check_count(edge.item, &reply["count"])
            }
            Request::Page { items, user } => {
                let entries = reply["items"].as_array().context("it has no items")?;
                ensure!(entries.len() == items.len(), "it has other items");
                for (&item, entry) in items.iter().zip(entries) {
                    let id = item.to_string();
                    ensure!(entry["id"] == id.as_str(), "item {id} is out of place");
                    check_count(item, &entry["counts"]["like"])?;
                    let allowed = self.active(Edge { item, user: *user }, exchange);
                    let active = entry["active"]["like"].as_bool();
                    ensure!(
                        active.is_some_and(|active| allowed.contains(&active)),
                        "the state of item {item} is wrong"
                    );
                }
                Ok(())
            }
            Request::View { .. } | Request::Vote { .. } => bail!("it is no part of this workload"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    /// Item 1 has three likers, and user 7 is not among them.
    const STOCK: Stock = Stock { items: 1, top: 3 };
    const LIKE: Edge = Edge { item: 1, user: 7 };

    /// Whether user 7 may read this at `read_at`, having sent a like at 10 that was answered at 20.
    fn may_read(refused: bool, read_at: u64, count: i64, active: bool) -> bool {
        let mut history = History::starting_now(1);
        let start = history.started;
        let exchange = |edge, sent, answered, refused| Exchange {
            edge,
            sent: start + Duration::from_millis(sent),
            answered: start + Duration::from_millis(answered),
            refused,
        };
        let page = Request::Page {
            items: vec![1],
            user: 7,
        };
        let reply =
            json!({"items": [{"id": "1", "counts": {"like": count}, "active": {"like": active}}]});
        let read = exchange(None, read_at, read_at + 1, false);
        history.note(read, page, reply.to_string().as_bytes());
        history
            .exchanges
            .push(exchange(Some(LIKE), 10, 20, refused));
        let mut model = Model::new(STOCK);
        model.note(&[&history]);
        model.check_replies(&history).is_ok()
    }

    #[test]
    fn a_like_shows_once_acknowledged_and_not_before_it_is_sent() {
        for (read_at, count, active, allowed) in [
            (0, 3, false, true),
            (0, 4, false, false),
            (0, 3, true, false),
            (15, 3, false, true),
            (15, 4, true, true),
            (30, 4, true, true),
            (30, 3, true, false),
            (30, 4, false, false),
            (30, 5, true, false),
        ] {
            let found = may_read(false, read_at, count, active);
            assert_eq!(found, allowed, "{count} and {active} at {read_at}");
        }
    }

    #[test]
    fn a_refused_like_may_or_may_not_show() {
        assert!(may_read(true, 30, 3, false));
        assert!(may_read(true, 30, 4, true));
        assert!(!may_read(true, 30, 5, true));
    }

    #[test]
    fn a_count_in_the_wrong_row_fails_the_column() {
        let mut counts = vec![0; ITEMS as usize];
        counts[0] = 3;
        assert!(Model::new(STOCK).check_column(&counts).is_ok());
        counts.swap(0, 1);
        assert!(Model::new(STOCK).check_column(&counts).is_err());
    }
}
