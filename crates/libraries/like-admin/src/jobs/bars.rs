//! Bars. The ledger has the list, and each epoch of each partition has a copy.

use futures_util::future::try_join_all;
use like_engine::{EngineError, blocked_users::copy, serving::Serving};
use like_events::Id;
use like_redis::Barred;
use like_wire::JobType;

use super::Step;

impl Step<'_> {
    /// Changes the ledger's list, and then each partition's copy. An epoch that opens later reads
    /// the ledger's.
    pub(super) async fn set_bars(&self, barred: bool) -> Result<(), EngineError> {
        let versions = self.ledger.set_bars(&self.job, barred).await?;
        let versions =
            versions.ok_or(EngineError::Waiting("another instance has the job".into()))?;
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
        work: impl AsyncFn(&Serving) -> Result<(), EngineError>,
    ) -> Result<(), EngineError> {
        let partitions = self.likes.partitions().iter().map(async |partition| {
            let serving = partition.serving()?;
            work(&serving).await?;
            // Checked after the work: no later epoch had then been opened.
            Ok(serving.admit().await?)
        });
        try_join_all(partitions).await.map(drop)
    }
}
