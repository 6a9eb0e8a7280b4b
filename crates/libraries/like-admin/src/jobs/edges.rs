//! Lists the edges and tallies of a job's ids in the ledger, and sends a write for each of them.

use std::{collections::BTreeSet, time::Duration};

use like_core::{Item, Op, Origin, Version, Write};
use like_engine::{Engine, Unavailable, operations::WriteStatus};
use like_ledger::{Checkpoint, EdgeListing, ListedEdge};
use like_wire::JobType;
use tokio::time::Instant;

use super::step::{Step, StepOutcome, StepResult};

/// Each write may need a ledger lookup, and users' writes wait in the same queue.
const WRITES_AT_ONCE: usize = 250;
/// The writes stop this long before the step's deadline, which leaves time to count them.
const COUNTING_TIME: Duration = Duration::from_millis(100);

/// The results of a listing's writes.
#[derive(Default)]
pub struct Sent {
    changed: i64,
    /// Some edges were written after they were listed, and so were left alone.
    superseded: bool,
    /// The tallies that cannot be written until Redis has more memory.
    too_large: BTreeSet<Item>,
    pub failure: Option<Unavailable>,
}

/// The write that removes an edge or resets a total. For a restore, it puts the edge back.
pub fn undo(origin: Origin) -> impl Fn(ListedEdge) -> Write {
    move |ListedEdge { item, user, at }| {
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

/// The write that makes a tally forget a user.
fn forget(ListedEdge { item, user, at }: ListedEdge) -> Write {
    Write {
        origin: Origin::Erase,
        at,
        ..Write::new(item, user, Op::Forget)
    }
}

pub async fn send(
    engine: &Engine,
    listing: EdgeListing,
    write: impl Fn(ListedEdge) -> Write,
    deadline: Instant,
) -> Sent {
    let mut sent = Sent::default();
    for edges in listing.edges.chunks(WRITES_AT_ONCE) {
        let writes = edges.iter().cloned().map(&write).collect();
        let results = engine.write_until(writes, Some(&listing.positions), deadline);
        for (edge, result) in edges.iter().zip(results.await) {
            match result.map(|outcome| outcome.write_status) {
                Ok(write_status) => {
                    sent.changed += i64::from(write_status == WriteStatus::Changed);
                    sent.superseded |= write_status == WriteStatus::Superseded;
                }
                Err(Unavailable::TooLarge) => drop(sent.too_large.insert(edge.item.clone())),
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
    /// Removes or restores one page of the job's edges.
    pub async fn write_edges(&mut self) -> StepResult {
        let origin = match self.job.job_type {
            JobType::SuspendUsers => Origin::Suspend,
            JobType::RestoreUsers => Origin::Restore,
            _ => Origin::Erase,
        };
        let heads = self.catch_up().await?;
        let size = self.context.listing_size.get();
        let listing = self.ledger.jobs.list_edges(&self.job, size);
        let listing = self.context.listing_size.measure(size, listing).await?;
        let is_last = listing.edges.len() < size;
        let all_written = self.send_all(listing, &heads, undo(origin)).await?;
        Ok(StepOutcome::finished_if(all_written && is_last))
    }

    /// Scans the next range of the keys that tallies remember, and removes the job's users from it.
    pub async fn purge_tally_keys(&mut self) -> StepResult {
        let heads = self.catch_up().await?;
        let from = match self.job.checkpoint {
            Checkpoint::TallyKeys { expires_from } => expires_from,
            _ => 0,
        };
        let (scan_size, limit) = (&self.context.scan_size, self.context.listing_size.get());
        let scanned = scan_size.get();
        let found = self
            .ledger
            .jobs
            .list_tally_keys(&self.job, from, scanned, limit);
        let (listing, next) = scan_size.measure(scanned, found).await?;
        if !self.send_all(listing, &heads, forget).await? {
            return Ok(StepOutcome::Continue);
        }
        self.job.checkpoint = match next {
            Some(expires_from) => Checkpoint::TallyKeys { expires_from },
            None => Checkpoint::Start,
        };
        Ok(StepOutcome::finished_if(next.is_none()))
    }

    /// Returns false if some edge has changed since the listing, and so must be listed again.
    async fn send_all(
        &mut self,
        listing: EdgeListing,
        heads: &[Version],
        write: impl Fn(ListedEdge) -> Write,
    ) -> Result<bool, Unavailable> {
        if !listing.has_reached(heads) {
            return Err(Unavailable::Behind);
        }
        let sent = send(self.engine, listing, write, self.deadline - COUNTING_TIME).await;
        self.changed += sent.changed;
        self.job.left_out.extend(sent.too_large);
        sent.failure.map_or(Ok(!sent.superseded), Err)
    }
}
