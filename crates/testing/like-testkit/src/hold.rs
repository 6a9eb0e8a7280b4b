//! Stops one connection of a [`Proxy`](crate::Proxy) at a chosen step of its protocol, so that a
//! test can stage a race instead of hoping for it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tokio::sync::watch;

use crate::wait::eventually_eq;

/// Dropping it lets the held bytes through, even if their sender has given up on them by then.
pub struct Hold {
    trap: Arc<Trap>,
    _holding: watch::Sender<()>,
}

pub(crate) struct Trap {
    bytes: Vec<u8>,
    sprung: AtomicBool,
    holding: watch::Receiver<()>,
}

impl Hold {
    pub(crate) fn at(bytes: Vec<u8>) -> (Self, Arc<Trap>) {
        let (_holding, holding) = watch::channel(());
        let trap = Arc::new(Trap {
            bytes,
            sprung: AtomicBool::new(false),
            holding,
        });
        let hold = Self {
            trap: trap.clone(),
            _holding,
        };
        (hold, trap)
    }

    /// Waits until a connection is held.
    pub async fn reached(&self) {
        eventually_eq(true, || async { self.trap.sprung.load(Ordering::Relaxed) }).await;
    }
}

impl Trap {
    /// Returns when `sent` may go on. The bytes must lie within one read, as they do on loopback
    /// in a message of some kilobytes.
    pub(crate) async fn pass(&self, sent: &[u8]) {
        let found = sent.windows(self.bytes.len()).any(|at| at == self.bytes);
        if found && !self.sprung.swap(true, Ordering::Relaxed) {
            // Nothing is ever sent: this ends when the hold is dropped.
            let _ = self.holding.clone().changed().await;
        }
    }
}
