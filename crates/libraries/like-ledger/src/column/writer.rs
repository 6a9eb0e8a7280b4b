//! Writes a claim's counts to a column, in batches that are small enough to be quick.
//!
//! Each batch locks its rows and only then checks that the claim still holds. So no other round
//! can have written a newer count, however long this process was paused.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use like_events::{Count, Id};
use tokio::time::timeout;

use super::{
    CountColumn,
    rows::{Timeouts, refusal},
};
use crate::{BatchSize, Claim, Result, RetryReason};

const LARGEST_BATCH: usize = 4000;
/// Half of the time limit of a batch's update.
const BATCH_TARGET: Duration = Duration::from_millis(120);
/// A round starts no batch after this time, and leaves the rest for later rounds.
const ROUND: Duration = Duration::from_secs(2);
/// The same for a table that needs small batches, so that other columns get their turn.
const SLOW_TABLE_ROUND: Duration = Duration::from_millis(400);
const SLOW_TABLE_BATCH: usize = 1000;
/// How long rows may stay locked while the claim is checked. The wait doubles each time that the
/// ledger answers too late, so that a ledger which is always slow does not stop the column.
const LEDGER_WAIT: Duration = Duration::from_millis(200);

/// What the rounds of one column have learned about its table.
pub struct ColumnWriter {
    batch_size: BatchSize,
    ledger_wait: Duration,
    /// A round that ran out of time stopped at this item. The next starts there, so none starves.
    resume_at: Option<Id>,
}

enum Attempt {
    /// The batch was written, except for these items.
    Written(Vec<(Id, RetryReason)>),
    /// Nothing was written, because of at least one of the rows.
    Refused(RetryReason),
    /// Nothing was written, and the writer has adjusted itself for another attempt.
    TooSlow,
}

impl Default for ColumnWriter {
    fn default() -> Self {
        Self {
            batch_size: BatchSize::new(LARGEST_BATCH, LARGEST_BATCH, BATCH_TARGET),
            ledger_wait: LEDGER_WAIT,
            resume_at: None,
        }
    }
}

impl ColumnWriter {
    /// About how many items a round can write.
    pub fn items_per_round(&self) -> usize {
        self.batch_size.get() * 3
    }

    /// Returns the items that must wait.
    pub async fn write(
        &mut self,
        column: &CountColumn,
        claim: &mut Claim,
    ) -> Result<Vec<(Id, RetryReason)>> {
        let mut counts = claim.counts().await?;
        if let Some(first) = self.resume_at.take() {
            let place = counts.partition_point(|count| count.item < first);
            counts.rotate_left(place);
        }
        let started = Instant::now();
        let (mut deferred, mut next) = (Vec::new(), 0);
        // One row that refuses its count must not hold up the others, so a refused batch is halved
        // until that row is alone. These are the ends of the halves that are still to be written.
        let mut ends: Vec<usize> = Vec::new();
        while next < counts.len() && (next == 0 || started.elapsed() < self.round_limit()) {
            ends.retain(|end| *end > next);
            let end = ends.last().copied().unwrap_or(counts.len());
            let batch = &counts[next..end.min(next + self.batch_size.get())];
            match (self.attempt(column, claim, batch).await?, batch) {
                (Attempt::Written(waiting), _) => {
                    deferred.extend(waiting);
                    next += batch.len();
                }
                (Attempt::Refused(reason), [count]) => {
                    deferred.push((count.item.clone(), reason));
                    next += 1;
                }
                (Attempt::Refused(_), _) => ends.push(next + batch.len() / 2),
                (Attempt::TooSlow, _) => {}
            }
        }
        let rest = counts.split_off(next);
        self.resume_at = rest.first().map(|count| count.item.clone());
        deferred.extend(
            rest.into_iter()
                .map(|count| (count.item, RetryReason::Waiting)),
        );
        Ok(deferred)
    }

    fn round_limit(&self) -> Duration {
        match self.batch_size.get() < SLOW_TABLE_BATCH {
            true => SLOW_TABLE_ROUND,
            false => ROUND,
        }
    }

    async fn attempt(
        &mut self,
        column: &CountColumn,
        claim: &mut Claim,
        batch: &[Count],
    ) -> Result<Attempt> {
        let timeouts = match self.batch_size.get() {
            1 => Timeouts::SlowRow,
            _ => Timeouts::Batch,
        };
        let can_shrink = timeouts == Timeouts::Batch;
        let mut rows = match column.lock(batch, timeouts).await {
            Err(error) if can_shrink && error.is_statement_timeout() => {
                return Ok(self.shrink(batch.len()));
            }
            // The table's database may be unable to encode one of the ids.
            Err(error) => match refusal(&error) {
                Some(reason @ RetryReason::Unwritable(_)) => return Ok(Attempt::Refused(reason)),
                _ => return Err(error),
            },
            Ok(rows) => rows,
        };

        // The application must not wait for its rows because the ledger has stalled.
        let asked = Instant::now();
        let mut check = pin!(claim.check());
        let Ok(checked) = timeout(self.ledger_wait, &mut check).await else {
            rows.roll_back().await?;
            check.await?;
            self.ledger_wait *= 2;
            return Ok(Attempt::TooSlow);
        };
        checked?;
        self.ledger_wait = LEDGER_WAIT.max(asked.elapsed() * 2);

        let updating = Instant::now();
        if !rows.is_empty()
            && let Err(error) = rows.run(column.update_statement()).await
        {
            return match error.is_statement_timeout() {
                true if can_shrink => Ok(self.shrink(batch.len())),
                true => {
                    let why = "its update takes over 3 s; look for a slow trigger";
                    Ok(Attempt::Refused(RetryReason::Unwritable(why.into())))
                }
                false => refusal(&error).map(Attempt::Refused).ok_or(error),
            };
        }
        self.batch_size.grow(batch.len(), updating.elapsed());
        Ok(Attempt::Written(rows.commit().await?))
    }

    fn shrink(&self, too_many: usize) -> Attempt {
        self.batch_size.shrink(too_many);
        Attempt::TooSlow
    }
}
