//! Takes writes through whatever they need first: their edges' last times, and their items' sets.

use std::time::Duration;

use foldhash::HashMap;
use futures_util::future::join_all;
use like_log::{Item, Origin};
use like_redis::{Attempt, Outcome, Verdict};
use tokio::time::Instant;

use super::{Serving, ask, join};
use crate::{
    batch::{Guard, Order, TimesJob, WriteJob},
    residency::{Need, Want},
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
    /// out of time.
    pub async fn write(&self, orders: Vec<Order>, until: Instant, results: &mut Results) {
        let mut pending = Pending {
            places: (0..orders.len()).collect(),
            orders,
        };
        while !pending.orders.is_empty() {
            if let Err(why) = self.attempt(&mut pending, until, results).await {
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
            reply,
        };
        let (orders, attempts) = join(&self.writes, job).await?;
        pending.orders = orders;
        let (mut attempts, mut cold) = (attempts?.into_iter(), Vec::new());
        pending.retain(|place, order| {
            match (attempts.next(), order.guard) {
                (Some(Attempt::Done(outcome)), _) => results[place] = Ok(outcome),
                (Some(Attempt::Again), Some(Guard::Listed { .. })) => results[place] = Ok(DROPPED),
                (Some(Attempt::Again), _) => {
                    order.guard = None;
                    return true;
                }
                _ => {
                    cold.extend(items(order));
                    return true;
                }
            }
            false
        });
        if !cold.is_empty() {
            Box::pin(self.load(cold, pending, results)).await;
        }
        Ok(())
    }

    /// Gives the writes that have their own times their guards.
    async fn guard(&self, pending: &mut Pending, results: &mut Results) -> Result<(), Unavailable> {
        let orders = std::mem::take(&mut pending.orders);
        pending.orders = join(&self.times, |reply| TimesJob { orders, reply }).await?;
        // An import needs no count in reply, so a row that is there already loads no set.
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

    /// Loads the items that were cold, and keeps the writes that are worth another try.
    async fn load(&self, cold: Vec<Item>, pending: &mut Pending, results: &mut Results) {
        let mut loads: HashMap<Item, Result<(), Unavailable>> =
            cold.into_iter().map(|item| (item, Ok(()))).collect();
        let for_job = (pending.orders.iter()).all(|order| order.write.origin != Origin::User);
        let wants = loads.iter_mut().map(async |(item, loaded)| {
            let item = item.clone();
            let want = |reply| Want {
                item,
                need: Need::Set { for_job, reply },
            };
            *loaded = ask(&self.wants, want).await;
        });
        join_all(wants).await;
        pending.retain(|place, order| {
            match items(order)
                .filter_map(|item| loads.get(&item))
                .try_for_each(|load| *load)
            {
                Ok(()) => true,
                Err(why) => {
                    results[place] = Err(why);
                    why == Unavailable::Memory
                }
            }
        });
        if loads.values().any(|load| *load == Err(Unavailable::Memory)) {
            tokio::time::sleep(MEMORY_PAUSE).await;
        }
    }
}

fn items(order: &Order) -> impl Iterator<Item = Item> {
    order.actions().iter().map(|action| Item {
        action: action.clone(),
        id: order.write.item.id.clone(),
    })
}
