//! The stages of an erasure that remove everything other than edges.

use std::time::Duration;

use like_core::Item;
use like_engine::operations::TrimProgress;
use like_ledger::Checkpoint;
use tokio::time::Instant;

use super::step::{
    RETRY, Step,
    StepOutcome::{self, Continue, HeldUp, Sleep, StageFinished},
    StepResult,
};

/// How long one step goes on searching the pages of staged imports.
const SEARCH_TIME: Duration = Duration::from_millis(500);
/// A job that waits for `failover_margin` still takes a step this often, so it does not look stalled.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

impl Step<'_> {
    /// Removes the job's ids from staged imports, which would otherwise bring them back.
    pub async fn purge_staged_rows(&mut self) -> StepResult {
        if self.job.checkpoint == Checkpoint::Start && self.ledger.imports.is_staging().await? {
            let why = "an import or a diff is reading its source, or is waiting for an answer";
            return Ok(HeldUp(why.into()));
        }
        let actions = self.ledger.jobs.actions_of(self.job.item_kind()).await?;
        let actions = Vec::from_iter(&actions);
        let started = Instant::now();
        while let Some(checkpoint) = self
            .ledger
            .imports
            .purge_staged_rows(&self.job, &actions)
            .await?
        {
            self.job.checkpoint = checkpoint;
            if started.elapsed() > SEARCH_TIME {
                return Ok(Continue);
            }
        }
        // Wait for the steps of imports that read their page before the ids were removed from it.
        drop(self.context.importing.write().await);
        self.job.checkpoint = Checkpoint::Start;
        Ok(StageFinished)
    }

    /// Deletes some of the rows that say who has unliked or viewed the job's items.
    pub async fn purge_item_history(&mut self) -> StepResult {
        self.catch_up().await?;
        let size = self.context.purge_size.get();
        let purge = self.ledger.jobs.purge_item_history(&self.job, size);
        let has_more = self.context.purge_size.measure(size, purge).await?;
        Ok(StepOutcome::finished_if(!has_more))
    }

    pub async fn purge_late_history(&mut self) -> StepResult {
        // A failover could bring back an import's rows for these items. Only this job removes them.
        match self.margin_left() {
            Some(delay) if self.ledger.imports.any_unfinished().await? => Ok(Sleep(delay)),
            _ => self.purge_item_history().await,
        }
    }

    /// After this, the ledger names the users only in the job and in the list of blocked users.
    pub async fn purge_users(&mut self) -> StepResult {
        let behind = self.ledger.jobs.lagging_sink(&self.job, &self.engine.sinks);
        if let Some(sink) = behind.await? {
            let why = format!("{} does not have the new counts yet", sink.name());
            return Ok(HeldUp(why));
        }
        let outcome = self.purge_item_history().await?;
        if outcome == StageFinished {
            self.ledger.jobs.purge_users(&self.job).await?;
        }
        Ok(outcome)
    }

    /// Once no failover can undo the erasure, removes the users from Redis and unblocks them.
    pub async fn purge_redis(&mut self) -> StepResult {
        if let Some(delay) = self.margin_left() {
            return Ok(Sleep(delay));
        }
        let last_writes = match &self.job.checkpoint {
            Checkpoint::Heads(versions) => versions.clone(),
            _ => Vec::new(),
        };
        match self.engine.trim_progress(&last_writes).await? {
            TrimProgress::Trimmed => {}
            TrimProgress::WaitingForMargin => return Ok(Sleep(RETRY)),
            TrimProgress::WaitingForBroker => {
                let why = "RabbitMQ has not confirmed the erasure's events yet";
                return Ok(HeldUp(why.into()));
            }
        }
        // This is repeated because a sink that cannot write a row queues its item again for later.
        let outcome = self.purge_users().await?;
        if outcome != StageFinished {
            return Ok(outcome);
        }
        let mut items = Vec::new();
        for action in self.ledger.jobs.actions_of(self.job.item_kind()).await? {
            items.extend(self.job.ids.iter().map(|id| Item {
                action: action.clone(),
                id: id.clone(),
            }));
        }
        self.engine.purge(&items, &last_writes).await?;
        self.set_blocked(false).await
    }

    /// How long to sleep, if a standby may still lack the work of the earlier stages.
    fn margin_left(&self) -> Option<Duration> {
        let margin = self.engine.config.failover_margin;
        let left = margin.saturating_sub(self.job.at_stage_for);
        (!left.is_zero()).then_some(left.min(LONGEST_SLEEP))
    }
}
