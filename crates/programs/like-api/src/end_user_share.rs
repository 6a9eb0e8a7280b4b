//! The share of reads that end users and callers with no token get. Keys are not limited here.

use std::{borrow::Cow, sync::Arc};

use like_engine::Unavailable;
use like_ledger::{ListReader, ListReaderShare};
use like_runtime::share::{KeyActivity, LONGEST_WAIT, Share, SharePermit};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

use crate::credentials::Caller;

/// How many counts may be read at a time: one for each action of each item. They fit one batch,
/// so they cannot back up a partition's queue, which would refuse keys too.
const COUNTS: u32 = 3000;
/// How many pages may be parsed and waiting. This bounds their memory.
const PAGES: usize = 512;

pub struct EndUserShare {
    keys: Arc<KeyActivity>,
    pages: Semaphore,
    counts: Share,
    queries: ListReaderShare,
}

/// The share that one request counts against. A key has none.
#[derive(Clone, Copy)]
pub struct CallerShare<'a>(Option<&'a EndUserShare>);

impl EndUserShare {
    pub fn new() -> Self {
        let keys = Arc::<KeyActivity>::default();
        Self {
            pages: Semaphore::new(PAGES),
            counts: Share::new(COUNTS, keys.clone()),
            queries: ListReaderShare::new(keys.clone()),
            keys,
        }
    }

    /// Records that a key is using the service, which end users then make way for.
    pub fn note_request(&self, caller: &Caller) {
        if caller.is_key() {
            self.keys.record();
        }
    }

    pub fn of(&self, caller: &Caller) -> CallerShare<'_> {
        CallerShare((!caller.is_key()).then_some(self))
    }
}

// The waits are boxed, so that a key's request does not carry their state.
impl<'a> CallerShare<'a> {
    /// Waits until a page may be parsed. Hold the permit until the page is answered.
    pub async fn admit_page(self) -> Result<Option<SemaphorePermit<'a>>, Unavailable> {
        let Some(share) = self.0 else { return Ok(None) };
        match Box::pin(timeout(LONGEST_WAIT, share.pages.acquire())).await {
            Ok(Ok(permit)) => Ok(Some(permit)),
            _ => Err(Unavailable::Overloaded),
        }
    }

    /// Waits until this many counts may be read. Hold the permit until the reply is made.
    pub async fn admit_counts(self, counts: usize) -> Result<Option<SharePermit<'a>>, Unavailable> {
        let Some(share) = self.0 else { return Ok(None) };
        let permit = Box::pin(share.counts.acquire(counts)).await;
        permit.map(Some).ok_or(Unavailable::Overloaded)
    }

    /// The reader for this caller's lists, totals and rankings.
    pub fn reader(self, reader: &ListReader) -> Cow<'_, ListReader> {
        match self.0 {
            Some(share) => Cow::Owned(reader.limited_to(&share.queries)),
            None => Cow::Borrowed(reader),
        }
    }
}
