use serde::{Deserialize, Serialize};

use crate::{Entry, NUMBERS, Unreadable, Version};

/// A message in the ledger queue.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Message {
    pub partition: u16,
    pub epoch: Version,
    pub body: Body,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Body {
    /// Entries with consecutive versions from `first`. With none, it is a heartbeat.
    Log {
        /// Identifies one uninterrupted run of the relay. With it, the relay resends once after a gap,
        /// and not once for every message that was queued behind the gap.
        run: i64,
        first: Version,
        entries: Vec<Entry>,
    },
    /// The closing fence: marks the epoch as closing.
    Close,
    /// The opening fence: ends the closing epoch and opens the next for the holder of `token`.
    Open { token: u128 },
}

impl Message {
    /// A message that only tests the ledger queue. The ledger ignores it, since it belongs to no epoch.
    pub fn probe() -> Self {
        Self {
            partition: 0,
            epoch: -1,
            body: Body::Log {
                run: 0,
                first: 0,
                entries: Vec::new(),
            },
        }
    }

    /// Decodes a message, refusing any that the ledger could not store.
    pub fn read(bytes: &[u8]) -> Result<Self, Unreadable> {
        let message: Self = crate::decode(bytes)?;

        match &message.body {
            Body::Log { first, entries, .. }
                if !NUMBERS.contains(first) || !entries.iter().all(Entry::is_in_range) =>
            {
                Err(Unreadable::OutOfRange)
            }
            _ => Ok(message),
        }
    }
}
