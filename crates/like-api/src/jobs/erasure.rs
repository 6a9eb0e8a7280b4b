//! What an erasure removes beside the edges, which go in a sweep.

use std::time::Duration;

use like_events::Id;
use like_log::Item;
use tokio::time::{Instant, sleep};

use super::{Step, step::Finished};
use crate::{serving::Serving, setback::Setback};

/// How long one step looks through staged pages.
const THINNING: Duration = Duration::from_millis(500);
/// How often a step looks whether the events have caught up.
const POLL: Duration = Duration::from_millis(50);

impl Step<'_> {
    pub(super) async fn unstage(&mut self) -> Finished {
        if self.job.reached.is_empty() && self.ledger.is_staging().await? {
            let waiting = "an import or a diff is reading its source, or is waiting for an answer";
            return Err(Setback::Waiting(waiting.into()));
        }
        let actions = self.likes.instance.config.actions().map(|a| &a.name);
        let actions: Vec<_> = actions
            .filter(|name| name.kind() == self.job.item_kind())
            .collect();
        let enough = Instant::now() + THINNING;
        while let Some(reached) = self.ledger.forget_staged(&self.job, &actions).await? {
            self.job.reached = reached;
            if Instant::now() > enough {
                return Ok(false);
            }
        }
        // An import's step may have read its page before that, and be yet to send it.
        drop(self.likes.instance.jobs.importing.write().await);
        self.job.reached.clear();
        Ok(true)
    }

    pub(super) async fn scrub(&mut self) -> Finished {
        self.catch_up().await?;
        Ok(!self.ledger.scrub_items(&self.job).await?)
    }

    pub(super) async fn check_sinks(&self) -> Result<(), Setback> {
        let sinks = &self.likes.instance.sinks;
        match self.ledger.sink_behind(&self.job, sinks).await? {
            Some(sink) => Err(Setback::Waiting(format!(
                "{} does not have the new counts yet",
                sink.name()
            ))),
            None => Ok(()),
        }
    }

    pub(super) async fn clear(&mut self) -> Finished {
        // Again, since a sink that cannot write a row moves its mark to a later time.
        self.check_sinks().await?;
        if !self.scrub().await? {
            return Ok(false);
        }
        self.ledger.scrub_users(&self.job).await?;
        self.in_each_partition(async |serving| self.clear_redis(serving).await)
            .await?;
        self.set_bars(false).await?;
        Ok(true)
    }

    /// Drops what tallies remembered of the users until lately, the outbox through the erasure's
    /// writes, and the users' own items. Those go last, since any read loads them again.
    async fn clear_redis(&self, serving: &Serving) -> Result<(), Setback> {
        let mut session = serving.store.session().await?;
        // A partition that was added since has none of those writes.
        let last = self.job.reached.get(usize::from(serving.partition));
        let last = last.map_or(0, |last| serving.position().min(*last));
        while session.expire().await? {}
        loop {
            session.advance(last, last, last).await?;
            if session.tend(None).await?.trimmed >= last {
                break;
            }
            sleep(POLL).await;
        }
        let actions = self.likes.instance.config.actions();
        for action in actions.filter(|action| action.name.kind() == self.job.item_kind()) {
            let item = |id: &Id| Item {
                action: action.name.clone(),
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
