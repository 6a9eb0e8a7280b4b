//! Redis holds the items that are in use, and the ledger holds them all. This module loads items
//! into Redis and evicts them.
//!
//! A request for a cold item does not wait for the item's whole set. It waits for a lookup, which
//! returns the count and the requesting user's edge. A small set is loaded with the lookup, and a large
//! one in the background. Only a tally must be loaded in full before it can be written.

mod chunked;
mod eviction;
mod filling;
mod item_filter;
mod lookup;
mod memory;
mod misses;
mod tallies;

use std::sync::Arc;

use like_core::Item;
use like_runtime::Config;
use parking_lot::Mutex;

use crate::{
    batch::{self, Sender, ask},
    epoch::{Epoch, Tasks},
    error::Unavailable,
};
pub use chunked::LoadPools;

pub use item_filter::build_item_filters;
pub use lookup::{Lookup, LookupResult, Purpose};
pub use memory::{MemoryPressure, is_nearly_full, usual_length};

/// A set up to this size is loaded with a lookup, and a larger one in chunks of this size. It must be
/// even, since each of a tally's keys takes two lines.
pub const SMALL_SET: i64 = 2000;

/// What it takes to move one epoch's items between the ledger and Redis.
#[derive(Clone)]
pub struct Residency {
    pub epoch: Epoch,
    pub config: Arc<Config>,
    pub pools: Arc<LoadPools>,
    pub pressure: Arc<Mutex<MemoryPressure>>,
}

/// How reads and writes reach the task that answers lookups and loads items.
#[derive(Clone)]
pub struct ColdItems {
    lookups: Sender<Lookup, LookupResult>,
    tallies: Sender<(Item, Purpose), ()>,
}

impl ColdItems {
    pub fn start(residency: Residency, tasks: &mut Tasks) -> Self {
        let (lookups, lookup_requests) = batch::channel();
        let (tallies, tally_requests) = batch::channel();
        tasks.spawn(async move {
            let to_fill = filling::FillQueue::default();
            tokio::select! {
                result = residency.answer_lookups(lookup_requests, &to_fill) => result,
                result = residency.fill_sets(&to_fill) => result,
                result = residency.load_tallies(tally_requests) => result,
            }
        });
        Self { lookups, tallies }
    }

    pub async fn look_up(&self, lookup: Lookup) -> Result<LookupResult, Unavailable> {
        ask(&self.lookups, lookup).await
    }

    /// Loads a large tally. Success means only that the write is worth trying again.
    pub async fn load_tally(&self, tally: Item, purpose: Purpose) -> Result<(), Unavailable> {
        ask(&self.tallies, (tally, purpose)).await
    }
}
