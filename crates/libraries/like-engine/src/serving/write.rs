//! Takes writes through whatever they need first: their edges' last times, and what Redis does not
//! hold of their items.

use std::{sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::future::join_all;
use like_core::{Item, Origin};
use like_redis::{Attempt, Outcome, StoredEdge, Verdict};
use tokio::{sync::Notify, time::Instant};

use super::{Serving, ask, join};
use crate::{
    batch::{Guard, Order, TimesJob, WriteJob, questions},
    residency::{Lookup, Purpose, TallyLoad},
    unavailable::Unavailable,
};

/// How long a write waits for the evictor before it tries again.
const MEMORY_PAUSE: Duration = Duration::from_millis(25);
/// The outcome of a job's write that is given up without a look at its edge.
const DROPPED: Outcome = Outcome {
    verdict: Verdict::Superseded,
    active: false,
    count: 0,
};

type Results = [Result<Outcome, Unavailable>];

/// Writes that have no result yet, and the place of each one's result.
#[derive(Default)]
struct Pending {
    places: Vec<usize>,
    orders: Vec<Order>,
}

impl Pending {
    /// Keeps the writes for which `is_open` says so, in order.
    fn retain(&mut self, mut is_open: impl FnMut(usize, &mut Order) -> bool) {
        let mut places = std::mem::take(&mut self.places).into_iter();
        self.orders.retain_mut(|order| {
            let place = places.next().filter(|&place| is_open(place, order));
            self.places.extend(place);
            place.is_some()
        });
    }
}

impl Serving {
    /// Applies writes. Each result is filled in as it is known, so that those stand if the rest run
    /// out of time. `applied` is notified once Redis has them all, which is before they are safe.
    pub async fn write(
        &self,
        orders: Vec<Order>,
        until: Instant,
        applied: Option<&Arc<Notify>>,
        results: &mut Results,
    ) {
        let mut pending = Pending {
            places: (0..orders.len()).collect(),
            orders,
        };
        while !pending.orders.is_empty() {
            if let Err(why) = self.attempt(&mut pending, until, applied, results).await {
                // The results start as timeouts. One that waited for memory until then keeps its cause.
                if why != Unavailable::Timeout {
                    (pending.places.iter()).for_each(|&place| results[place] = Err(why));
                }
                if why != Unavailable::Memory {
                    return;
                }
                tokio::time::sleep(MEMORY_PAUSE).await;
            }
        }
    }

    async fn attempt(
        &self,
        pending: &mut Pending,
        until: Instant,
        applied: Option<&Arc<Notify>>,
        results: &mut Results,
    ) -> Result<(), Unavailable> {
        if pending.orders.iter().any(Order::needs_time) {
            Box::pin(self.guard(pending, results)).await?;
            if pending.orders.is_empty() {
                return Ok(());
            }
        }
        let orders = std::mem::take(&mut pending.orders);
        let job = |reply| WriteJob {
            orders,
            until,
            applied: applied.cloned(),
            reply,
        };
        let (orders, attempts) = join(&self.writes, job).await?;
        pending.orders = orders;
        let (mut attempts, mut is_cold) = (attempts?.into_iter(), false);
        pending.retain(|place, order| {
            match (attempts.next(), order.guard) {
                (Some(Attempt::Done(outcome)), _) => results[place] = Ok(outcome),
                (Some(Attempt::Again), Some(Guard::Listed { .. })) => results[place] = Ok(DROPPED),
                (Some(Attempt::Again), _) => {
                    order.guard = None;
                    return true;
                }
                _ => {
                    is_cold = true;
                    return true;
                }
            }
            false
        });
        if is_cold {
            Box::pin(self.look_up(pending, results)).await?;
        }
        Ok(())
    }

    /// Gives the writes that have their own times their guards.
    async fn guard(&self, pending: &mut Pending, results: &mut Results) -> Result<(), Unavailable> {
        let orders = std::mem::take(&mut pending.orders);
        pending.orders = join(&self.times, |reply| TimesJob { orders, reply }).await?;
        // An import needs no count in reply, so a row that is there already goes no further.
        pending.retain(|place, Order { write, guard, .. }| match *guard {
            Some(Guard::Timed { last, .. })
                if write.origin == Origin::Import && !write.outranks(last) =>
            {
                results[place] = Ok(DROPPED);
                false
            }
            _ => true,
        });
        Ok(())
    }

    /// Has the ledger asked about the writes, all at one position so that they keep their order. Their
    /// items are no longer cold then, unless they have been evicted again.
    async fn look_up(
        &self,
        pending: &mut Pending,
        results: &mut Results,
    ) -> Result<(), Unavailable> {
        let (edges, ranges) = questions(pending.orders.iter(), |action, write| {
            let item = Item {
                action: action.clone(),
                id: write.item.id.clone(),
            };
            (item, write.user.clone())
        });
        let mut tallies = Vec::new();
        for order in &pending.orders {
            if !order.write.is_toggle() && !tallies.contains(&order.write.item.action) {
                tallies.push(order.write.item.action.clone());
            }
        }
        let for_job = (pending.orders.iter()).all(|order| order.write.origin != Origin::User);
        let purpose = if for_job {
            Purpose::Job
        } else {
            Purpose::Write
        };
        let looked = join(&self.lookups, |reply| Lookup {
            edges,
            tallies,
            purpose,
            reply,
        })
        .await?;
        let mut tallies = HashSet::default();
        for (order, range) in pending.orders.iter_mut().zip(ranges) {
            let own = &looked.findings[range];
            if own[0].is_large_tally {
                tallies.insert(order.write.item.clone());
            }
            order.stored = Some(Box::new(StoredEdge {
                position: looked.position,
                active: own.iter().map(|finding| finding.reading.active).collect(),
            }));
        }
        if !tallies.is_empty() {
            self.load_tallies(tallies, for_job, pending, results).await;
        }
        Ok(())
    }

    /// Waits for large tallies, and keeps the writes that are worth another try.
    async fn load_tallies(
        &self,
        tallies: HashSet<Item>,
        for_job: bool,
        pending: &mut Pending,
        results: &mut Results,
    ) {
        let load = async |item: Item| {
            let tally = item.clone();
            let job = |reply| TallyLoad {
                tally,
                for_job,
                reply,
            };
            (item, ask(&self.tally_loads, job).await)
        };
        let loads = HashMap::from_iter(join_all(tallies.into_iter().map(load)).await);
        pending.retain(|place, order| match loads.get(&order.write.item) {
            None | Some(Ok(())) => true,
            Some(&Err(why)) => {
                results[place] = Err(why);
                why == Unavailable::Memory
            }
        });
        if loads.values().any(|load| *load == Err(Unavailable::Memory)) {
            tokio::time::sleep(MEMORY_PAUSE).await;
        }
    }
}
