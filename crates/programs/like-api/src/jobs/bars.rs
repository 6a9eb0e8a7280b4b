//! Bars. The ledger has the list, and each epoch of each partition has a copy.

use futures_util::future::try_join_all;
use like_events::Id;
use like_ledger::Ledger;
use like_redis::{Barred, Session};
use like_wire::JobType;

use super::Step;
use crate::{serving::Serving, setback::Setback};

/// Replaces a partition's copy with the ledger's list.
pub async fn copy(ledger: &Ledger, session: &mut Session) -> Result<(), Setback> {
    let bars = ledger.bars().await?;
    let users = Barred {
        erased: bars.erased.iter().collect(),
        suspended: bars.suspended.iter().collect(),
    };
    Ok(session.replace_bars(bars.version, &users).await?)
}

impl Step<'_> {
    /// Changes the ledger's list, and then each partition's copy. An epoch that opens later reads
    /// the ledger's.
    pub(super) async fn set_bars(&self, barred: bool) -> Result<(), Setback> {
        let versions = self.ledger.set_bars(&self.job, barred).await?;
        let versions = versions.ok_or(Setback::Waiting("another instance has the job".into()))?;
        let mut users = Barred::default();
        // To lift a bar takes the user off both lists.
        let list = match self.job.job_type {
            JobType::SuspendUsers => &mut users.suspended,
            _ => &mut users.erased,
        };
        list.extend(self.job.ids.iter().map(Id::as_str));
        self.in_each_partition(async |serving| {
            let mut session = serving.store.session().await?;
            if !session.change_bars(versions, &users, barred).await? {
                copy(self.ledger, &mut session).await?;
            }
            Ok(())
        })
        .await
    }

    pub(super) async fn in_each_partition(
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
}
