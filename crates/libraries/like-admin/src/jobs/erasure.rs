//! What an erasure removes beside the edges, which go in a sweep.

use std::time::Duration;

use like_core::{ActionName, Item, Version};
use like_engine::{EngineError, Unavailable, serving::Serving};
use like_events::Id;
use tokio::time::Instant;

use super::{REST, Step, step::Finished};

/// How long one step looks through staged pages.
const THINNING: Duration = Duration::from_millis(500);
/// A job that waits for the margin takes a step this often, which shows that it is not stalled.
const LONGEST_REST: Duration = Duration::from_secs(5);

impl Step<'_> {
    pub(super) async fn unstage(&mut self) -> Finished {
        if self.job.reached.is_empty() && self.ledger.is_staging().await? {
            let waiting = "an import or a diff is reading its source, or is waiting for an answer";
            return Err(EngineError::Waiting(waiting.into()));
        }
        let actions = self.ledger.actions_of(self.job.item_kind()).await?;
        let actions = Vec::from_iter(&actions);
        let enough = Instant::now() + THINNING;
        while let Some(reached) = self.ledger.forget_staged(&self.job, &actions).await? {
            self.job.reached = reached;
            if Instant::now() > enough {
                return Ok(false);
            }
        }
        // An import's step may have read its page before that, and be yet to send it.
        drop(self.likes.jobs.importing.write().await);
        self.job.reached.clear();
        Ok(true)
    }

    pub(super) async fn scrub(&mut self) -> Finished {
        self.catch_up().await?;
        let batch = &self.likes.jobs.sizes.scrub;
        let size = batch.get();
        let scrub = self.ledger.scrub_items(&self.job, size);
        Ok(!batch.measure(size, scrub).await?)
    }

    pub(super) async fn rescrub(&mut self) -> Finished {
        // A failover could bring back an import's rows for these items, which only this job removes.
        if self.ledger.has_imports().await? && !self.has_outlasted_margin() {
            return Ok(false);
        }
        self.scrub().await
    }

    /// Whether a standby has the work of the earlier stages by now. If not, the job rests.
    fn has_outlasted_margin(&mut self) -> bool {
        let margin = self.likes.instance.config.failover_margin;
        self.rest = (margin.saturating_sub(self.job.at_stage_for)).min(LONGEST_REST);
        self.rest.is_zero()
    }

    async fn check_sinks(&self) -> Result<(), EngineError> {
        let sinks = &self.likes.instance.sinks;
        match self.ledger.sink_behind(&self.job, sinks).await? {
            Some(sink) => Err(EngineError::Waiting(format!(
                "{} does not have the new counts yet",
                sink.name()
            ))),
            None => Ok(()),
        }
    }

    /// Leaves the ledger naming the users only in the job and its bars.
    pub(super) async fn scrub_users(&mut self) -> Finished {
        self.check_sinks().await?;
        if !self.scrub().await? {
            return Ok(false);
        }
        self.ledger.scrub_users(&self.job).await?;
        Ok(true)
    }

    pub(super) async fn clear(&mut self) -> Finished {
        if !self.has_outlasted_margin() {
            return Ok(false);
        }
        for partition in self.likes.partitions() {
            if !self.is_trimmed(&*partition.serving()?).await? {
                self.rest = REST;
                return Ok(false);
            }
        }
        // Again, since a sink that cannot write a row moves its mark to a later time.
        if !self.scrub_users().await? {
            return Ok(false);
        }
        let actions = self.ledger.actions_of(self.job.item_kind()).await?;
        self.in_each_partition(async |serving| self.clear_redis(serving, &actions).await)
            .await?;
        self.set_bars(false).await?;
        Ok(true)
    }

    /// The last version that may name the users. A partition that was added since has none.
    fn last_write(&self, serving: &Serving) -> Version {
        let last = self.job.reached.get(usize::from(serving.partition));
        last.copied().unwrap_or_default()
    }

    /// Whether the outbox has dropped the erasure's writes, which it does after the margin.
    async fn is_trimmed(&self, serving: &Serving) -> Finished {
        let state = serving.store.session().await?.tend(None).await?;
        let last = self.last_write(serving);
        if state.events < last {
            let waiting = "RabbitMQ has not confirmed the erasure's events yet";
            return Err(EngineError::Waiting(waiting.into()));
        }
        if serving.position() < last {
            return Err(Unavailable::Behind.into());
        }
        Ok(state.trimmed >= last)
    }

    /// Drops what tallies remembered of the users until lately, the records of their removals, and
    /// their own items. Those go last, since any read loads them again.
    async fn clear_redis(
        &self,
        serving: &Serving,
        actions: &[ActionName],
    ) -> Result<(), EngineError> {
        let mut session = serving.store.session().await?;
        let last = self.last_write(serving).min(serving.position());
        while session.expire().await? {}
        session.advance(last, 0, last).await?;
        for action in actions {
            let item = |id: &Id| Item {
                action: action.clone(),
                id: id.clone(),
            };
            let items: Vec<_> = self.job.ids.iter().map(item).collect();
            if !items.is_empty() {
                session.make_cold(&Vec::from_iter(&items), last).await?;
            }
        }
        Ok(())
    }
}
