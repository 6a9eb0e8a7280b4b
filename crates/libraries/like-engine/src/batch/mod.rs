//! The batched scripts. Jobs that arrive while a call is in flight form the next batch. There is no
//! timer, so a lone request waits for nothing.

mod lately;
mod mirror;
mod order;
mod queue;
mod read;
mod recent;
mod times;
mod write;

use crate::serving::Reply;
pub use lately::End;
pub use order::{Guard, Order, questions};
pub use queue::{Overload, Queue, Queued};
pub use read::{Found, ReadJob, read};
pub use times::{TimesJob, times};
pub use write::{WriteJob, write};

/// The most sets that one job writes or reads. A job is never split, which keeps its writes in order.
pub const MAX_JOB: usize = 1000;

/// At most how many sets a job's writes need, or 0 if its caller has gone.
fn sets<T>(orders: &[Order], reply: &Reply<T>) -> usize {
    match reply.is_closed() {
        true => 0,
        false => orders
            .iter()
            .map(|order| order.actions().len())
            .sum::<usize>()
            .min(MAX_JOB),
    }
}
