//! One partition, as requests find it: serving an epoch, or closed for a reason.

mod supervisor;

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use like_redis::Store;
use parking_lot::RwLock;

use crate::{instance::Instance, serving::Serving, unavailable::Unavailable};

/// Why a partition is not serving.
#[derive(Clone)]
pub struct Closed {
    pub why: Unavailable,
    pub detail: Option<String>,
    /// The primary, if it answers.
    pub store: Option<Store>,
}

pub struct Partition {
    pub id: u16,
    phase: RwLock<Result<Arc<Serving>, Closed>>,
    has_served: AtomicBool,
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
            has_served: AtomicBool::new(false),
            holds_lease: AtomicBool::new(false),
        })
    }

    pub fn serving(&self) -> Result<Arc<Serving>, Unavailable> {
        self.phase
            .read()
            .as_ref()
            .map(Arc::clone)
            .map_err(|closed| closed.why)
    }

    pub fn phase(&self) -> Result<Arc<Serving>, Closed> {
        self.phase.read().clone()
    }

    pub fn has_served(&self) -> bool {
        self.has_served.load(Ordering::Relaxed)
    }

    pub fn holds_lease(&self) -> bool {
        self.holds_lease.load(Ordering::Relaxed)
    }

    /// Gives up the lease, so that the next relay can start at once.
    pub async fn resign(&self, instance: &Instance) {
        if let Ok(serving) = self.serving()
            && let Ok(mut session) = serving.store.session().await
        {
            let _ = session.resign(&instance.id).await;
        }
    }
}
