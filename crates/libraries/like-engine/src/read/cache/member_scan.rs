//! Builds the filter of a large set from the ledger. Listing the set in Redis would block Redis, which
//! may hold only part of it anyway.
//!
//! The cache records who joins the set after some version. Every other member is in any ledger that
//! has reached that version, so the pages need not come from one snapshot.

use std::time::Duration;

use foldhash::quality::RandomState;
use like_core::{Item, Version};

use super::filter::{Fingerprint, MemberFilter};
use crate::{epoch::Urgency, residency::Residency};

const CATCH_UP: Duration = Duration::from_secs(10);

pub struct MemberScan {
    pub(super) item: Item,
    /// Distinguishes it from an earlier scan of the item that the cache has abandoned.
    pub(super) number: u64,
    pub(super) since: Version,
    pub(super) size: usize,
    pub(super) hasher: RandomState,
    /// The result. It stays `None` if the ledger is away or behind.
    pub(super) filter: Option<MemberFilter>,
}

impl MemberScan {
    pub async fn run(mut self, residency: Residency) -> Self {
        self.filter = self.read(&residency).await;
        self
    }

    async fn read(&self, residency: &Residency) -> Option<MemberFilter> {
        let Residency { epoch, pools, .. } = residency;
        let reached = epoch.wait_for_ledger(self.since, CATCH_UP, Urgency::Background);
        reached.await.ok()?;
        let _permit = pools.scan_permit.acquire().await;
        let (mut filter, mut after) = (MemberFilter::new(self.size), String::new());
        while !epoch.gate.is_away() {
            let page = pools.members_after(epoch, &self.item, &after).await;
            let (page, limit) = page.filter(|(page, _)| page.position >= self.since)?;
            let mut members = 0;
            for user in page.members.iter() {
                filter.add(Fingerprint::of(user, &self.hasher));
                members += 1;
            }
            if members < limit {
                return Some(filter);
            }
            after = page.members.last()?.into();
        }
        None
    }
}
