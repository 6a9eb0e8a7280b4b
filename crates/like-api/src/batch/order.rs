use std::sync::Arc;

use like_log::{ActionName, Version, Write};
use like_redis::StoredEdge;
use like_runtime::Config;

/// A write on its way to Redis.
pub struct Order {
    pub write: Write,
    rivals: Option<Arc<[ActionName]>>,
    pub guard: Option<Guard>,
    pub stored: Option<Box<StoredEdge>>,
}

/// What the ledger said of a write's edge, which holds only until the edge is written again.
#[derive(Clone, Copy, Debug)]
pub enum Guard {
    /// It was last written at this time, if ever.
    Timed {
        since: Version,
        last: Option<i64>,
        /// This write repeats the edge's last one that was dated ahead.
        is_repeat: bool,
    },
    /// A job listed it.
    Listed { since: Version },
}

impl Guard {
    /// The ledger's position at the time.
    pub fn since(self) -> Version {
        let (Self::Timed { since, .. } | Self::Listed { since }) = self;
        since
    }
}

impl Order {
    pub fn new(write: Write, config: &Config) -> Self {
        let action = config.action(&write.item.action);
        Self {
            rivals: action.and_then(|action| action.rivals.clone()),
            write,
            guard: None,
            stored: None,
        }
    }

    pub fn rivals(&self) -> &[ActionName] {
        self.rivals.as_deref().unwrap_or_default()
    }

    /// The actions whose sets it needs: its own, or its group's.
    pub fn actions(&self) -> &[ActionName] {
        let own = std::slice::from_ref(&self.write.item.action);
        self.rivals.as_deref().unwrap_or(own)
    }

    /// Whether it has its own time, and the ledger has not been asked for its edge's.
    pub fn needs_time(&self) -> bool {
        self.write.at.is_some() && self.write.is_toggle() && self.guard.is_none()
    }
}
