//! The memory that all connections share.

use tokio::sync::{Semaphore, SemaphorePermit};

/// What a head, a body and a reply may each hold without taking room. Large ones then never crowd
/// out a like, a view or a feed page.
pub const BLOCK: usize = 8 << 10;

/// In bytes. Who is calling is not known before the head has been read.
pub static FOR_HEADS: Semaphore = Semaphore::const_new(16 << 20);
/// For bodies and replies. Anyone may be a stranger, so those cannot take the backend's room.
pub static FOR_TRUSTED: Semaphore = Semaphore::const_new(48 << 20);
pub static FOR_STRANGERS: Semaphore = Semaphore::const_new(16 << 20);

/// One connection's part of a room, until it is dropped.
pub struct Share {
    room: &'static Semaphore,
    taken: Option<SemaphorePermit<'static>>,
}

impl Share {
    pub fn of(room: &'static Semaphore) -> Self {
        Self { room, taken: None }
    }

    /// Grows until it covers this many bytes in all. False if the room is too full.
    pub fn cover(&mut self, bytes: usize) -> bool {
        let taken = self.taken.as_ref().map_or(0, SemaphorePermit::num_permits);
        let lacking = bytes.saturating_sub(BLOCK + taken);
        if lacking == 0 {
            return true;
        }
        let Ok(more) = (self.room).try_acquire_many(lacking.try_into().unwrap_or(u32::MAX)) else {
            return false;
        };
        match &mut self.taken {
            Some(taken) => taken.merge(more),
            None => self.taken = Some(more),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_takes_only_what_is_past_a_block_and_gives_it_back() {
        static ROOM: Semaphore = Semaphore::const_new(100);
        let (mut first, mut second) = (Share::of(&ROOM), Share::of(&ROOM));
        assert!(first.cover(BLOCK + 60) && first.cover(BLOCK + 100));
        assert!(second.cover(BLOCK) && !second.cover(BLOCK + 1));
        drop(first);
        assert!(second.cover(BLOCK + 100) && !second.cover(BLOCK + 101));
    }
}
