//! Suspending, restoring and erasing users. Their own writes are barred meanwhile, so a listing that
//! finds no more of their edges is final.

use std::time::Duration;

use futures_util::future::try_join_all;
use like_events::Id;
use like_ledger::Sought;
use like_log::{Item, Origin};
use like_runtime::config::USER_KIND;
use like_wire::JobState;
use tokio::time::sleep;

use super::{Setback, Step};
use crate::serving::Serving;

/// How often a step looks whether the events have caught up.
const POLL: Duration = Duration::from_millis(50);
/// An erasure trims the outbox only once the ledger has had its writes for this long. A Postgres
/// failover that loses its last commits can then still be filled in.
const KEPT_MARGIN: Duration = Duration::from_secs(3);

impl Step<'_> {
    pub(super) async fn suspend(&mut self) -> Result<(), Setback> {
        let edges = Sought {
            edges: true,
            ..Sought::default()
        };
        match self.job.stage {
            0 => self.bar().await,
            1 => self.sweep(edges, Origin::Suspend).await,
            _ => {
                self.likes.catch_up(None).await?;
                self.end(JobState::Done);
                Ok(())
            }
        }
    }

    pub(super) async fn restore(&mut self) -> Result<(), Setback> {
        let suspended = Sought {
            suspended: true,
            ..Sought::default()
        };
        match self.job.stage {
            0 => self.sweep(suspended, Origin::Restore).await,
            _ => {
                self.likes.catch_up(None).await?;
                self.lift().await
            }
        }
    }

    pub(super) async fn erase_users(&mut self) -> Result<(), Setback> {
        let everything = Sought {
            edges: true,
            suspended: true,
            kind: Some(USER_KIND),
        };
        match self.job.stage {
            0 => return self.bar().await,
            // Before the sweep, which would miss a follow of them that is imported after it.
            1 => return self.forget_staged(USER_KIND).await,
            2 if self.scrub(USER_KIND).await? => {}
            2 => return Ok(()),
            3 => return self.sweep_tallies().await,
            4 => return self.sweep(everything, Origin::Erase).await,
            5 => {
                self.job.reached = self.likes.catch_up(None).await?;
                self.rest = KEPT_MARGIN / 2;
            }
            // Twice, since a sink that cannot write a row moves its mark to a later time.
            6 => {
                self.check_sinks().await?;
                self.rest = KEPT_MARGIN / 2;
            }
            _ => {
                self.check_sinks().await?;
                if !self.scrub(USER_KIND).await? {
                    return Ok(());
                }
                self.ledger.scrub_users(&self.job).await?;
                self.in_each_partition(async |serving| self.clear_redis(serving).await)
                    .await?;
                return self.lift().await;
            }
        }
        self.job.stage += 1;
        Ok(())
    }

    async fn bar(&mut self) -> Result<(), Setback> {
        self.set_bars(true).await?;
        self.job.stage += 1;
        Ok(())
    }

    async fn lift(&mut self) -> Result<(), Setback> {
        self.set_bars(false).await?;
        self.end(JobState::Done);
        Ok(())
    }

    /// Changes the ledger's list, and then each partition's copy. An epoch that opens later reads
    /// the ledger's.
    async fn set_bars(&self, barred: bool) -> Result<(), Setback> {
        let versions = self.ledger.set_bars(&self.job, barred).await?;
        let versions = versions.ok_or(Setback::Waiting("another instance has the job".into()))?;
        let users: Vec<_> = self.job.ids.iter().map(Id::as_str).collect();
        self.in_each_partition(async |serving| {
            let mut session = serving.store.session().await?;
            if !session.change_bars(versions, &users, barred).await? {
                let bars = self.ledger.bars().await?;
                let users: Vec<_> = bars.users.iter().collect();
                session.replace_bars(bars.version, &users).await?;
            }
            Ok(())
        })
        .await
    }

    async fn in_each_partition(
        &self,
        work: impl AsyncFn(&Serving) -> Result<(), Setback>,
    ) -> Result<(), Setback> {
        let partitions = self.likes.partitions().iter().map(async |partition| {
            let serving = partition.serving()?;
            work(&serving).await?;
            // Checked after the work: no later epoch had then been opened.
            Ok(serving.admit().await?)
        });
        try_join_all(partitions).await.map(drop)
    }

    async fn check_sinks(&self) -> Result<(), Setback> {
        let behind = self
            .ledger
            .sink_behind(&self.job, &self.likes.instance.sinks);
        match behind.await?.map(|sink| sink.name()) {
            Some(name) => Err(Setback::Waiting(format!(
                "{name} does not have the new counts yet"
            ))),
            None => Ok(()),
        }
    }

    /// Drops the users' own items, what tallies remembered of them until lately, and the outbox
    /// through the erasure's writes.
    async fn clear_redis(&self, serving: &Serving) -> Result<(), Setback> {
        let mut session = serving.store.session().await?;
        // A partition that was added since has none of those writes.
        let last = self.job.reached.get(usize::from(serving.partition));
        let last = last.map_or(0, |last| serving.position().min(*last));
        while session.expire().await? {}
        let actions = self.likes.instance.config.actions();
        for action in actions.filter(|action| action.name.kind() == USER_KIND) {
            let item = |id: &Id| Item {
                action: action.name.clone(),
                id: id.clone(),
            };
            let items: Vec<_> = self.job.ids.iter().map(item).collect();
            session
                .make_cold(&items.iter().collect::<Vec<_>>(), last)
                .await?;
        }
        loop {
            session.advance(last, last).await?;
            if session.tend(None).await?.trimmed >= last {
                return Ok(());
            }
            sleep(POLL).await;
        }
    }
}
