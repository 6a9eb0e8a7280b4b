//! Asks the ledger when edges were last written, with one query for all that are waiting.

use std::sync::Arc;

use like_redis::StoreError;
use like_runtime::telemetry::Task;
use tokio::sync::mpsc;

use super::{Guard, Order, Queue, Queued, questions};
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
    let task = Task::on_demand(
        "lookups",
        format!("partition {}: reading times", serving.partition),
    );
    let size = |job: &TimesJob| super::sets(&job.orders, &job.reply);
    while let Some(jobs) = queue.next(size).await {
        let orders = jobs.iter().flat_map(|job| &job.orders);
        let (edges, ranges) = questions(
            orders.filter(|order| order.needs_time()),
            |action, write| (action, &write.item.id, write.user.as_ref()),
        );
        let mut ranges = ranges.into_iter();
        let found = match task
            .attempt(ledger.last_times(serving.partition, &edges))
            .await
        {
            Ok(found) if found.epoch == serving.epoch => Ok(found),
            Ok(_) => Err(Unavailable::Opening),
            Err(_) => Err(Unavailable::Times),
        };
        for TimesJob { mut orders, reply } in jobs {
            let guarded = found.as_ref().map_err(|why| *why).map(|found| {
                let timed = orders.iter_mut().filter(|order| order.needs_time());
                for (order, range) in timed.zip(&mut ranges) {
                    let item = &order.write.item;
                    let own = order
                        .rivals()
                        .iter()
                        .position(|rival| *rival == item.action);
                    let dated_ahead = found.dated_ahead[range.start + own.unwrap_or(0)];
                    order.guard = Some(Guard::Timed {
                        since: found.position,
                        // A group has one time.
                        last: found.times[range].iter().copied().flatten().max(),
                        is_repeat: dated_ahead == order.write.signed_time(),
                    });
                }
                orders
            });
            let _ = reply.send(guarded);
        }
    }
    Ok(())
}
