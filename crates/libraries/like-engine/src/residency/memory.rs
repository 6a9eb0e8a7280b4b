//! How full Redis is, and how much memory a set takes there.

use like_events::IdType;
use like_redis::{Memory, State};

/// Shares of the memory limit. Above `TIGHT`, eviction may start soon. Above `NEARLY_FULL` with nothing
/// left to evict, the outbox's margin is shortened.
pub const TIGHT: f64 = 0.6;
const NEARLY_FULL: f64 = 0.9;
/// What an item takes beyond its members, counted in members.
pub const ITEM_OVERHEAD: f64 = 4.0;

/// What a partition's tasks know of Redis's memory. The supervisor updates it on each tick.
#[derive(Clone, Copy, Default)]
pub struct MemoryPressure {
    /// Redis's `maxmemory`, or 0.
    pub limit: u64,
    pub is_tight: bool,
    /// The items in use do not fit in Redis.
    pub is_crowded: bool,
    /// This instance's evictor has failed for a while to make enough room.
    pub has_nothing_to_evict: bool,
}

impl MemoryPressure {
    pub fn update(&mut self, state: &State) {
        self.limit = state.memory.limit;
        self.is_tight = state.memory.share() > TIGHT;
        self.is_crowded = state.crowded;
    }

    /// Whether loading a set would evict everything else, and then the set itself.
    pub fn is_too_large(&self, count: i64, id_length: usize) -> bool {
        self.limit > 0 && set_bytes(count, id_length) > self.limit as f64 * TIGHT
    }
}

/// Whether eviction is not keeping up.
pub fn is_nearly_full(memory: &Memory) -> bool {
    memory.share() > NEARLY_FULL
}

/// Estimates a set's size in Redis from the length of its members.
pub fn set_bytes(count: i64, id_length: usize) -> f64 {
    let member = if id_length <= 20 { 48 } else { 72 + id_length };
    (count as f64 + ITEM_OVERHEAD) * member as f64
}

/// A tally's key is in a sorted set, where it takes as much as a set's member of the returned length.
pub fn key_length(length: usize) -> usize {
    length + 36
}

/// The length to assume for user ids that have not been read yet.
pub fn usual_length(users: IdType) -> usize {
    if users == IdType::Uuid { 36 } else { 20 }
}
