//! A partition is either open, and runs the tasks of one epoch, or closed for a known reason.

mod open;
mod resources;
mod supervisor;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use like_redis::Store;
use parking_lot::RwLock;

use crate::error::Unavailable;
pub use open::OpenPartition;
pub use resources::Resources;
pub use supervisor::{Supervisor, copy_blocked_users};

/// Why a partition is not open.
#[derive(Clone)]
pub struct Closed {
    pub why: Unavailable,
    pub detail: Option<String>,
    /// The primary, if it answers.
    pub store: Option<Store>,
}

pub struct Partition {
    pub id: u16,
    phase: RwLock<Result<Arc<OpenPartition>, Closed>>,
    has_opened: AtomicBool,
    holds_lease: AtomicBool,
}

impl Partition {
    pub fn new(id: u16) -> Arc<Self> {
        let starting = Closed {
            why: Unavailable::Starting,
            detail: None,
            store: None,
        };
        Arc::new(Self {
            id,
            phase: RwLock::new(Err(starting)),
            has_opened: AtomicBool::new(false),
            holds_lease: AtomicBool::new(false),
        })
    }

    pub fn open(&self) -> Result<Arc<OpenPartition>, Unavailable> {
        let phase = self.phase.read();
        phase.as_ref().cloned().map_err(|closed| closed.why)
    }

    pub fn phase(&self) -> Result<Arc<OpenPartition>, Closed> {
        self.phase.read().clone()
    }

    pub fn has_opened(&self) -> bool {
        self.has_opened.load(Ordering::Relaxed)
    }

    pub fn holds_lease(&self) -> bool {
        self.holds_lease.load(Ordering::Relaxed)
    }

    /// Gives up the lease, so that the next relay can start at once.
    pub async fn resign(&self, instance: &str) {
        if let Ok(open) = self.open()
            && let Ok(mut connection) = open.epoch.store.connection().await
        {
            let _ = connection.resign(instance).await;
        }
    }
}
