//! Lists what the ledger has of a job's ids, and sends a write for each, a page at a time.

use like_ledger::{Listing, Sought, Trace};
use like_log::{Op, Origin, Write};
use like_redis::Verdict;
use like_wire::JobState;
use tokio::time::Instant;

use super::{Setback, Step};
use crate::{likes::Likes, unavailable::Unavailable};

const PAGE: usize = 5000;

/// What became of a listing's writes.
#[derive(Default)]
pub struct Sent {
    pub changed: i64,
    /// Some edges were written after they were listed, and were left alone.
    pub superseded: bool,
    pub failure: Option<Unavailable>,
}

/// Undoes each trace or, to restore, puts each edge back.
pub async fn send(likes: &Likes, listing: Listing, origin: Origin, until: Instant) -> Sent {
    let write = |trace| {
        let write = match trace {
            Trace::Edge(item, user, at) => Write {
                at: matches!(origin, Origin::Suspend | Origin::Restore).then_some(at),
                ..Write::toggle(item, user, origin == Origin::Restore)
            },
            Trace::Remembered(item, user) => Write::new(item, Some(user), Op::Forget),
            Trace::Total(item) => Write::new(item, None, Op::Reset),
        };
        Write { origin, ..write }
    };
    let writes = listing.traces.into_iter().map(write).collect();
    let mut sent = Sent::default();
    for result in likes
        .write_for_job(writes, Some(&listing.positions), until)
        .await
    {
        match result.map(|outcome| outcome.verdict) {
            Ok(verdict) => {
                sent.changed += i64::from(verdict == Verdict::Changed);
                sent.superseded |= verdict == Verdict::Superseded;
            }
            Err(why) => sent.failure = sent.failure.or(Some(why)),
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
        self.likes.catch_up(None).await?;
        let listing = self.ledger.listing(&self.job, sought, PAGE).await?;
        let is_last = listing.traces.len() < PAGE;
        // The writes end a moment before the step, so that those that were made are counted.
        let until = self.until - std::time::Duration::from_millis(100);
        let sent = send(self.likes, listing, origin, until).await;
        self.changed += sent.changed;
        if let Some(why) = sent.failure {
            return Err(why.into());
        }
        self.job.stage += i16::from(is_last && !sent.superseded);
        Ok(())
    }

    pub(super) async fn erase_items(&mut self) -> Result<(), Setback> {
        let kind = self.job.kind.clone().unwrap_or_default();
        if self.job.stage == 0 {
            let sought = Sought {
                kind: Some(&kind),
                ..Sought::default()
            };
            return self.sweep(sought, Origin::Erase).await;
        }
        self.likes.catch_up(None).await?;
        self.ledger.scrub_items(&self.job, &kind).await?;
        self.end(JobState::Done);
        Ok(())
    }
}
