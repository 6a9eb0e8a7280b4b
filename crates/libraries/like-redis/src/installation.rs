//! Which installation a partition's keys belong to.

use like_core::Version;
use like_runtime::installation::{InstallationId, OtherInstallation};
use redis::cmd;

use crate::{RedisConnection, StoreError};

impl RedisConnection {
    /// Fails if the partition is another installation's. Returns whether it has an owner.
    pub async fn verify_owner(&mut self, id: InstallationId) -> Result<bool, StoreError> {
        let keys = self.keys.clone();
        let owner: Option<i64> = self.query(cmd("GET").arg(&keys.installation)).await?;
        let is_ours = match owner {
            Some(owner) => owner == id.0,
            // An epoch is named by the time at which a ledger opened it, so one that is older than
            // our ledger is another's.
            None => {
                let epoch: Option<Version> =
                    self.query(cmd("HGET").arg(&keys.meta).arg("epoch")).await?;
                epoch.is_none_or(|epoch| epoch >= id.0)
            }
        };
        match is_ours {
            true => Ok(owner.is_some()),
            false => Err(self.other_installation()),
        }
    }

    /// Also fails if the partition has no owner, and a like-api serves an epoch there that is not the
    /// ledger's. `ledger_epoch` is awaited after Redis is read, so that it cannot be the older one.
    pub async fn verify_owner_and_epoch(
        &mut self,
        id: InstallationId,
        ledger_epoch: impl Future<Output = Option<Version>>,
    ) -> Result<(), StoreError> {
        if self.verify_owner(id).await? || !self.is_leased().await? {
            return Ok(());
        }
        let state = self.state().await?;
        if state.trusted && ledger_epoch.await.is_some_and(|epoch| epoch != state.epoch) {
            return Err(self.other_installation());
        }
        Ok(())
    }

    fn other_installation(&self) -> StoreError {
        let namespace = self.keys.meta.split(':').next().unwrap_or_default();
        let leftovers = format!("the keys {namespace}:*");
        OtherInstallation { leftovers }.into()
    }

    /// Records us as the owner of the partition, unless it is another installation's.
    pub(crate) async fn claim(&mut self, id: InstallationId) -> Result<(), StoreError> {
        if self.verify_owner(id).await? {
            return Ok(());
        }
        let mut claim = cmd("SETNX");
        claim.arg(&self.keys.installation).arg(id.0);
        match self.query::<bool>(&claim).await {
            Ok(false) => self.verify_owner(id).await.map(drop),
            // A full Redis must still be served, so that items are evicted. It is claimed later.
            Ok(true) | Err(StoreError::OutOfMemory) => Ok(()),
            Err(error) => Err(error),
        }
    }
}
