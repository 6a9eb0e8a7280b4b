//! The batched scripts. Jobs that arrive while a call is in flight form the next batch. There is no
//! timer, so a lone request waits for nothing.

mod mirror;
mod read;
mod write;

use like_redis::Session;
use tokio::sync::mpsc;

pub use read::{Found, ReadJob, read};
pub use write::{WriteJob, write};

/// The most writes or reads in one job. A job is never split, which keeps its writes in order.
pub const MAX_JOB: usize = 1000;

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
