//! Budgets for the memory that large bodies take, shared by all connections.

use tokio::sync::{Semaphore, SemaphorePermit};

/// How much of each body is not counted, so that large bodies never crowd out a like or a feed page.
pub const FREE_BYTES: usize = 8 << 10;

pub static REQUESTS: Budget = Budget::new(48 << 20, 16 << 20);
pub static REPLIES: Budget = Budget::new(48 << 20, 16 << 20);

/// A number of bytes for keys, and another for all other callers, who could be anyone.
pub struct Budget {
    keys: Semaphore,
    others: Semaphore,
}

impl Budget {
    const fn new(keys: usize, others: usize) -> Self {
        Self {
            keys: Semaphore::const_new(keys),
            others: Semaphore::const_new(others),
        }
    }

    /// Starts an empty reservation.
    pub fn reservation(&'static self, is_key: bool) -> Reservation {
        Reservation {
            pool: if is_key { &self.keys } else { &self.others },
            permit: None,
        }
    }
}

/// One body's part of a budget. Dropping it gives the bytes back.
pub struct Reservation {
    pool: &'static Semaphore,
    permit: Option<SemaphorePermit<'static>>,
}

impl Reservation {
    /// Covers a body of this many bytes. Returns false if the budget has too little left.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let reserved = self.permit.as_ref().map_or(0, SemaphorePermit::num_permits);
        let missing = bytes.saturating_sub(FREE_BYTES + reserved);
        if missing == 0 {
            return true;
        }
        let Ok(more) = (self.pool).try_acquire_many(missing.try_into().unwrap_or(u32::MAX)) else {
            return false;
        };
        match &mut self.permit {
            Some(permit) => permit.merge(more),
            None => self.permit = Some(more),
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reservation_takes_only_what_is_past_the_free_bytes_and_gives_it_back() {
        static BUDGET: Budget = Budget::new(1, 100);
        let (mut first, mut second) = (BUDGET.reservation(false), BUDGET.reservation(false));
        assert!(first.grow_to(FREE_BYTES + 60) && first.grow_to(FREE_BYTES + 100));
        assert!(second.grow_to(FREE_BYTES) && !second.grow_to(FREE_BYTES + 1));
        assert!(BUDGET.reservation(true).grow_to(FREE_BYTES + 1));
        drop(first);
        assert!(second.grow_to(FREE_BYTES + 100) && !second.grow_to(FREE_BYTES + 101));
    }
}
