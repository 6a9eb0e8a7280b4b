//! The batched scripts. Jobs that arrive while a call is in flight form the next batch. There is no
//! timer, so a lone request waits for nothing.

mod mirror;
mod order;
mod read;
mod recent;
mod times;
mod write;

use like_redis::Session;
use tokio::sync::mpsc;

use crate::serving::Reply;
pub use order::{Guard, Order};
pub use read::{Found, ReadJob, read};
pub use times::{TimesJob, times};
pub use write::{WriteJob, write};

/// The most sets that one job writes or reads. A job is never split, which keeps its writes in order.
pub const MAX_JOB: usize = 1000;

/// How many sets a job's writes need, or 0 if its caller has gone.
fn sets<T>(orders: &[Order], reply: &Reply<T>) -> usize {
    match reply.is_closed() {
        true => 0,
        false => orders.iter().map(|order| order.actions().len()).sum(),
    }
}

/// Waits for a job, and takes those behind it. `size` is 0 for one whose caller has gone.
async fn next<J>(queue: &mut mpsc::Receiver<J>, size: impl Fn(&J) -> usize) -> Option<Vec<J>> {
    let mut jobs = Vec::new();
    let mut total = 0;
    while total <= Session::MAX_BATCH - MAX_JOB {
        let job = match queue.try_recv() {
            Ok(job) => job,
            Err(_) if jobs.is_empty() => queue.recv().await?,
            Err(_) => break,
        };
        if let size @ 1.. = size(&job) {
            total += size;
            jobs.push(job);
        }
    }
    Some(jobs)
}
