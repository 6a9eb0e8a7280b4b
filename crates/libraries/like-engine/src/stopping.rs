//! Stopping without failing a request.
//!
//! A load balancer learns of a stop some time after the signal, and does not move open connections.
//! So the instance first drains: it keeps serving but reports that it is not ready, and each reply
//! closes its connection. Meanwhile other instances take over its partitions' leases and its jobs.

use std::{
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};

use like_runtime::shutdown::Drain;
use tokio::time::timeout;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use crate::error::Unavailable;

/// How long past the drain a job's step may hold up the stop. Its lease then lapses by itself.
const JOB_LIMIT: Duration = Duration::from_secs(1);
/// Longer than any request's deadline.
const REQUEST_LIMIT: Duration = Duration::from_secs(15);

/// Every request reads the two flags, which unlike a token takes no lock.
#[derive(Default)]
pub struct Stopping {
    has_begun: AtomicBool,
    refuses: AtomicBool,
    requests: TaskTracker,
    /// No request is in flight any more, so the HTTP workers may end.
    pub finished: CancellationToken,
}

impl Stopping {
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(SeqCst)
    }

    /// Holds up the stop until the token is dropped. A request needs its partition's tasks, and
    /// those end with their worker, which would wait only for its own connections.
    pub fn admit(&self) -> Result<TaskTrackerToken, Unavailable> {
        let token = self.requests.token();
        match self.refuses.load(SeqCst) {
            true => Err(Unavailable::Stopping),
            false => Ok(token),
        }
    }

    pub async fn follow(&self, drain: Drain, jobs_handed_over: impl Future<Output = ()>) {
        drain.begun.cancelled().await;
        self.has_begun.store(true, SeqCst);
        let overdue = async {
            drain.over.cancelled().await;
            tokio::time::sleep(JOB_LIMIT).await;
        };
        tokio::select! {
            () = jobs_handed_over => drain.over.cancelled().await,
            () = overdue => {}
        }
        self.refuses.store(true, SeqCst);
        self.requests.close();
        let _ = timeout(REQUEST_LIMIT, self.requests.wait()).await;
        self.finished.cancel();
    }
}
