//! Asks the ledger when edges were last written, with one query for all that are waiting.

use std::sync::Arc;

use like_redis::StoreError;
use like_runtime::telemetry::Alarm;
use tokio::sync::mpsc;

use super::{Guard, Order, Queue, Queued};
use crate::{
    serving::{Reply, Serving},
    unavailable::Unavailable,
};

pub struct TimesJob {
    pub orders: Vec<Order>,
    /// Gets them back, with a guard on each that needed one.
    pub reply: Reply<Vec<Order>>,
}

pub async fn times(
    serving: Arc<Serving>,
    jobs: mpsc::Receiver<Queued<TimesJob>>,
) -> Result<(), StoreError> {
    // A slow Postgres must not refuse the writes that do not need it.
    let mut queue = Queue::new("times", jobs, None);
    let ledger = &serving.instance.lanes.small;
    let mut alarm = Alarm::new(format!("partition {}: reading times", serving.partition));
    let size = |job: &TimesJob| super::sets(&job.orders, &job.reply);
    while let Some(jobs) = queue.next(size).await {
        let mut edges = Vec::new();
        let orders = jobs.iter().flat_map(|job| &job.orders);
        for order in orders.filter(|order| order.needs_time()) {
            let (item, user) = (&order.write.item.id, order.write.user.as_ref());
            edges.extend(order.actions().iter().map(|action| (action, item, user)));
        }
        let mut found = match ledger.last_times(serving.partition, &edges).await {
            Ok(found) if found.epoch == serving.epoch => {
                alarm.clear();
                Ok((
                    found.position,
                    found.times.into_iter().zip(found.dated_ahead),
                ))
            }
            Ok(_) => Err(Unavailable::Opening),
            Err(error) => {
                alarm.raise(error);
                Err(Unavailable::Times)
            }
        };
        for TimesJob { mut orders, reply } in jobs {
            let guarded = found.as_mut().map_err(|why| *why).map(|(since, times)| {
                for order in orders.iter_mut().filter(|order| order.needs_time()) {
                    let (mut last, mut is_repeat) = (None, false);
                    for (action, (time, dated_ahead)) in order.actions().iter().zip(&mut *times) {
                        // A group has one time.
                        last = last.max(time);
                        is_repeat |= *action == order.write.item.action
                            && dated_ahead == order.write.signed_time();
                    }
                    order.guard = Some(Guard::Timed {
                        since: *since,
                        last,
                        is_repeat,
                    });
                }
                orders
            });
            let _ = reply.send(guarded);
        }
    }
    Ok(())
}
