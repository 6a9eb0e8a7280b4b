//! Reads from the ledger when edges were last written, which gives each write with its own time a
//! condition. One query serves all waiting requests.

use like_ledger::{ItemStore, LastWriteTimes};
use like_redis::StoreError;
use like_runtime::telemetry::Task;

use super::pending::{Condition, PendingWrite, Rule, questions, sets_needed};
use crate::{
    batch::{Batcher, Receiver, Request},
    epoch::Epoch,
    error::Unavailable,
};

/// Replies to each request with its own writes, of which none needs a timestamp any more.
pub async fn run(
    epoch: Epoch,
    ledger: ItemStore,
    requests: Receiver<Vec<PendingWrite>, Vec<PendingWrite>>,
) -> Result<(), StoreError> {
    let mut batcher = Batcher::new("times", requests, None);
    let subject = format!("partition {}: reading times", epoch.partition);
    let task = Task::on_demand("lookups", subject);
    while let Some(batch) = batcher.next(|writes| sets_needed(writes)).await {
        let writes = batch.iter().flat_map(|request| &request.body);
        let (edges, ranges) = questions(
            writes.filter(|pending| pending.needs_timestamp()),
            |action, write| (action, &write.item.id, write.user.as_ref()),
        );
        let query = ledger.last_write_times(epoch.partition, &edges);
        let found = match task.attempt(query).await {
            Ok(found) if found.epoch == epoch.id => Ok(found),
            Ok(_) => Err(Unavailable::Opening),
            Err(_) => Err(Unavailable::Times),
        };
        let mut ranges = ranges.into_iter();
        for Request {
            mut body, reply, ..
        } in batch
        {
            let _ = reply.send(found.as_ref().map_err(|why| *why).map(|found| {
                let timed = body.iter_mut().filter(|pending| pending.needs_timestamp());
                for (pending, range) in timed.zip(&mut ranges) {
                    pending.condition = Some(condition(pending, found, range));
                }
                body
            }));
        }
    }
    Ok(())
}

fn condition(
    pending: &PendingWrite,
    found: &LastWriteTimes,
    range: std::ops::Range<usize>,
) -> Condition {
    let (write, mut actions) = (&pending.write, pending.actions().iter());
    let own = actions.position(|action| *action == write.item.action);
    let is_repeat = found.dated_ahead[range.start + own.unwrap_or(0)] == write.signed_time();
    // The actions of a group share one time.
    let last = found.times[range].iter().copied().flatten().max();
    Condition {
        since: found.position,
        rule: Rule::Newest { last, is_repeat },
    }
}
