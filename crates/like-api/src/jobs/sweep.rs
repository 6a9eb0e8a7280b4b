//! Lists what the ledger has of a job's ids, and sends a write for each, a page at a time.

use std::time::Duration;

use like_ledger::{Listing, Sought, Trace};
use like_log::{ActionName, Op, Origin, Write};
use like_redis::Verdict;
use like_wire::JobState;
use tokio::time::Instant;

use super::{Setback, Step};
use crate::{likes::Likes, unavailable::Unavailable};

const PAGE: usize = 5000;
/// Each write may load a set, and live writes wait for their loads in the same queue.
const WRITES_AT_ONCE: usize = 250;
/// How long one step looks through staged pages.
const THINNING: Duration = Duration::from_millis(500);
/// The writes end this long before their step, so that those that were made are counted.
const COUNTING: Duration = Duration::from_millis(100);

/// What became of a listing's writes.
#[derive(Default)]
pub struct Sent {
    pub changed: i64,
    /// Some edges were written after they were listed, and were left alone.
    pub superseded: bool,
    /// An action with an item that cannot be written until Redis has more memory.
    pub too_large: Option<ActionName>,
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
        let at = at.filter(|_| matches!(origin, Origin::Suspend | Origin::Restore));
        Write {
            item,
            user,
            op,
            origin,
            at,
        }
    }
}

fn forget(Trace { item, user, at }: Trace) -> Write {
    let (op, origin) = (Op::Forget, Origin::Erase);
    Write {
        item,
        user,
        op,
        origin,
        at,
    }
}

pub async fn send(
    likes: &Likes,
    listing: Listing,
    write: impl Fn(Trace) -> Write,
    until: Instant,
) -> Sent {
    let mut sent = Sent::default();
    for traces in listing.traces.chunks(WRITES_AT_ONCE) {
        let writes = traces.iter().cloned().map(&write).collect();
        let results = likes.write_for_job(writes, Some(&listing.positions), until);
        for (trace, result) in traces.iter().zip(results.await) {
            match result.map(|outcome| outcome.verdict) {
                Ok(verdict) => {
                    sent.changed += i64::from(verdict == Verdict::Changed);
                    sent.superseded |= verdict == Verdict::Superseded;
                }
                Err(Unavailable::TooLarge) => sent.too_large = Some(trace.item.action.clone()),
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
    /// Takes one page, and moves to the next stage after the last.
    pub(super) async fn sweep(
        &mut self,
        sought: Sought<'_>,
        origin: Origin,
    ) -> Result<(), Setback> {
        let heads = self.likes.catch_up(None).await?;
        let listing = self.ledger.listing(&self.job, sought, PAGE).await?;
        let is_last = listing.traces.len() < PAGE;
        if self.send_all(listing, &heads, undo(origin)).await? && is_last {
            self.job.stage += 1;
        }
        Ok(())
    }

    /// Has the tallies forget the job's users, a part of the scan at a time.
    pub(super) async fn sweep_tallies(&mut self) -> Result<(), Setback> {
        let heads = self.likes.catch_up(None).await?;
        let from = self.job.reached.first().copied().unwrap_or_default();
        let (listing, next) = self.ledger.remembered(&self.job, from, PAGE).await?;
        if self.send_all(listing, &heads, forget).await? {
            self.job.reached = Vec::from_iter(next);
            self.job.stage += i16::from(next.is_none());
        }
        Ok(())
    }

    /// True if nothing of the listing is left.
    async fn send_all(
        &mut self,
        listing: Listing,
        heads: &[i64],
        write: impl Fn(Trace) -> Write,
    ) -> Result<bool, Setback> {
        if !listing.has_reached(heads) {
            return Err(Unavailable::Behind.into());
        }
        let sent = send(self.likes, listing, write, self.until - COUNTING).await;
        self.changed += sent.changed;
        if let Some(why) = sent.failure {
            return Err(why.into());
        }
        // Once the rest of the page is done. The item is not named, since it may be a user who is
        // being erased.
        if let (Some(action), 0, false) = (&sent.too_large, sent.changed, sent.superseded) {
            self.fail(format!(
                "an item of {action} is too large for Redis's memory limit; raise maxmemory, and \
                 start the job again"
            ));
        }
        Ok(!sent.superseded && sent.too_large.is_none())
    }

    /// Takes the job's ids out of staged imports, and moves to the next stage after the last page.
    pub(super) async fn forget_staged(&mut self, kind: &str) -> Result<(), Setback> {
        if self.job.reached.is_empty() && self.ledger.is_staging().await? {
            let waiting = "an import or a diff is reading its source, or is waiting for an answer";
            return Err(Setback::Waiting(waiting.into()));
        }
        let actions = self.likes.instance.config.actions().map(|a| &a.name);
        let actions: Vec<_> = actions.filter(|name| name.kind() == kind).collect();
        let enough = Instant::now() + THINNING;
        while let Some(reached) = self.ledger.forget_staged(&self.job, &actions).await? {
            self.job.reached = reached;
            if Instant::now() > enough {
                return Ok(());
            }
        }
        (self.job.stage, self.job.reached) = (self.job.stage + 1, Vec::new());
        Ok(())
    }

    /// Drops a page of the unlikes and views of the job's items. True once none is left.
    pub(super) async fn scrub(&self, kind: &str) -> Result<bool, Setback> {
        self.likes.catch_up(None).await?;
        Ok(!self.ledger.scrub_items(&self.job, kind).await?)
    }

    pub(super) async fn erase_items(&mut self) -> Result<(), Setback> {
        let kind = self.job.kind.clone().unwrap_or_default();
        let sought = Sought {
            kind: Some(&kind),
            ..Sought::default()
        };
        match self.job.stage {
            0 => self.forget_staged(&kind).await?,
            1 => self.job.stage += i16::from(self.scrub(&kind).await?),
            2 => self.sweep(sought, Origin::Erase).await?,
            _ if self.scrub(&kind).await? => self.end(JobState::Done),
            _ => {}
        }
        Ok(())
    }
}
