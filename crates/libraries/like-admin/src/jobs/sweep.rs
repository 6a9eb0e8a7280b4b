//! Lists what the ledger has of a job's ids, and sends a write for each, a page at a time.

use std::{collections::BTreeSet, time::Duration};

use like_core::{Item, Op, Origin, Write};
use like_engine::{EngineError, Unavailable};
use like_ledger::{Listing, Trace};
use like_redis::Verdict;
use like_wire::JobType;
use tokio::time::Instant;

use super::{Step, step::Finished};
use crate::Admin;

/// Each write may ask the ledger, and live writes wait for it in the same queue.
const WRITES_AT_ONCE: usize = 250;
/// The writes end this long before their step, so that those that were made are counted.
const COUNTING: Duration = Duration::from_millis(100);

/// What became of a listing's writes.
#[derive(Default)]
pub struct Sent {
    pub changed: i64,
    /// Some edges were written after they were listed, and were left alone.
    pub superseded: bool,
    /// The tallies that cannot be written until Redis has more memory.
    pub too_large: BTreeSet<Item>,
    pub failure: Option<Unavailable>,
}

/// The write that undoes an edge or a total or, to restore, puts an edge back.
pub fn undo(origin: Origin) -> impl Fn(Trace) -> Write {
    move |Trace { item, user, at }| {
        let op = match (&user, origin) {
            (None, _) => Op::Reset,
            (_, Origin::Restore) => Op::On,
            _ => Op::Off,
        };
        Write {
            origin,
            at: at.filter(|_| matches!(origin, Origin::Suspend | Origin::Restore)),
            ..Write::new(item, user, op)
        }
    }
}

fn forget(Trace { item, user, at }: Trace) -> Write {
    Write {
        origin: Origin::Erase,
        at,
        ..Write::new(item, user, Op::Forget)
    }
}

pub async fn send(
    likes: &Admin,
    listing: Listing,
    write: impl Fn(Trace) -> Write,
    until: Instant,
) -> Sent {
    let mut sent = Sent::default();
    for traces in listing.traces.chunks(WRITES_AT_ONCE) {
        let writes = traces.iter().cloned().map(&write).collect();
        let results = likes.write_until(writes, Some(&listing.positions), until);
        for (trace, result) in traces.iter().zip(results.await) {
            match result.map(|outcome| outcome.verdict) {
                Ok(verdict) => {
                    sent.changed += i64::from(verdict == Verdict::Changed);
                    sent.superseded |= verdict == Verdict::Superseded;
                }
                Err(Unavailable::TooLarge) => drop(sent.too_large.insert(trace.item.clone())),
                Err(why) => sent.failure = Some(why),
            }
        }
        if sent.failure.is_some() {
            break;
        }
    }
    sent
}

impl Step<'_> {
    pub(super) async fn sweep(&mut self) -> Finished {
        let origin = match self.job.job_type {
            JobType::SuspendUsers => Origin::Suspend,
            JobType::RestoreUsers => Origin::Restore,
            _ => Origin::Erase,
        };
        let heads = self.catch_up().await?;
        let batch = &self.likes.jobs.sizes.listing;
        let size = batch.get();
        let listing = self.ledger.listing(&self.job, size);
        let listing = batch.measure(size, listing).await?;
        let is_last = listing.traces.len() < size;
        Ok(self.send_all(listing, &heads, undo(origin)).await? && is_last)
    }

    /// Takes a part of the scan of what tallies remember.
    pub(super) async fn forget(&mut self) -> Finished {
        let heads = self.catch_up().await?;
        let from = self.job.reached.first().copied().unwrap_or_default();
        let sizes = &self.likes.jobs.sizes;
        let (scanned, limit) = (sizes.scan.get(), sizes.listing.get());
        let found = self.ledger.remembered(&self.job, from, scanned, limit);
        let (listing, next) = sizes.scan.measure(scanned, found).await?;
        if !self.send_all(listing, &heads, forget).await? {
            return Ok(false);
        }
        self.job.reached = Vec::from_iter(next);
        Ok(next.is_none())
    }

    /// True if nothing of the listing is left but the tallies that are too large.
    async fn send_all(
        &mut self,
        listing: Listing,
        heads: &[i64],
        write: impl Fn(Trace) -> Write,
    ) -> Result<bool, EngineError> {
        if !listing.has_reached(heads) {
            return Err(Unavailable::Behind.into());
        }
        let sent = send(self.likes, listing, write, self.until - COUNTING).await;
        self.changed += sent.changed;
        self.job.left_out.extend(sent.too_large);
        if let Some(why) = sent.failure {
            return Err(why.into());
        }
        Ok(!sent.superseded)
    }
}
