//! The limit on open files, and how many of them callers' connections may take.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::telemetry::Alarm;

/// The soft limit that systemd and containerd set.
const USUAL_LIMIT: usize = 1024;
/// This bounds memory where the limit on open files is very high.
const CONNECTIONS_PER_WORKER: usize = 25_000;

/// Raises the soft limit on open files to the hard limit, and returns it.
pub fn raise_limit() -> usize {
    match rlimit::increase_nofile_limit(u64::MAX) {
        Ok(limit) => usize::try_from(limit).unwrap_or(usize::MAX),
        Err(error) => {
            tracing::warn!("the limit on open files cannot be raised: {error}");
            USUAL_LIMIT
        }
    }
}

/// Keeps callers from using up the open files, which would leave the service unable to accept a
/// probe or to connect to a store.
///
/// Most connections may be kept alive. The last eighth are closed after one request, so idle
/// connections never lock a new caller out.
pub struct ConnectionLimit {
    total: usize,
    kept_alive: Arc<Semaphore>,
    single_use: Arc<Semaphore>,
    alarm: Mutex<Alarm>,
}

/// Counts one connection until it is dropped.
pub struct ConnectionPermit {
    may_keep_alive: bool,
    _permit: OwnedSemaphorePermit,
}

impl ConnectionPermit {
    pub fn may_keep_alive(&self) -> bool {
        self.may_keep_alive
    }
}

impl ConnectionLimit {
    /// Raises the limit on open files, and leaves enough of them for the stores.
    pub fn new(workers: usize, partitions: u16) -> Self {
        let open_files = raise_limit();
        // Postgres, RabbitMQ and files, then each worker's runtime and each partition's Redis pool.
        let reserved = 96 + 4 * workers + 16 * usize::from(partitions);
        let available = open_files - reserved.min(open_files / 2);
        let kept_alive = (available / 8 * 7).min(CONNECTIONS_PER_WORKER * workers);
        let single_use = kept_alive / 7;
        Self {
            total: kept_alive + single_use,
            kept_alive: Arc::new(Semaphore::new(kept_alive)),
            single_use: Arc::new(Semaphore::new(single_use)),
            alarm: Mutex::new(Alarm::new("connections")),
        }
    }

    pub fn total(&self) -> usize {
        self.total
    }

    /// Returns `None` if the connection must be closed at once.
    pub fn admit(&self) -> Option<ConnectionPermit> {
        let take = |from: &Arc<Semaphore>, may_keep_alive| {
            Some(ConnectionPermit {
                may_keep_alive,
                _permit: from.clone().try_acquire_owned().ok()?,
            })
        };
        take(&self.kept_alive, true).or_else(|| {
            self.alarm.lock().raise(format_args!(
                "this instance is near its limit of {}, so new ones are not kept alive; raise the \
                 hard limit on open files or add instances",
                self.total
            ));
            take(&self.single_use, false)
        })
    }
}
