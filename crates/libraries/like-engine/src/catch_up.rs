//! Waiting for the ledger to have the writes so far.

use std::time::Duration;

use futures_util::future::try_join_all;
use like_core::Version;
use like_ledger::Side;
use tokio::time::timeout;

use crate::{batch::End, likes::Engine, unavailable::Unavailable};

/// Leaves the query that follows a second of the deadline.
const CATCH_UP: Duration = Duration::from_secs(3);

impl Engine {
    /// Waits until the ledger has every write to these sides that was accepted before now. With none,
    /// it waits for all writes.
    pub async fn catch_up_with(&self, sides: &[&Side]) -> Result<(), Unavailable> {
        let _room = self.room(1)?;
        let reached = timeout(CATCH_UP, self.catch_up_however_long(sides)).await;
        reached.map_err(|_| Unavailable::Behind)?.map(drop)
    }

    /// Returns the version that it waited for in each partition concerned.
    pub async fn catch_up_however_long(
        &self,
        sides: &[&Side],
    ) -> Result<Vec<Version>, Unavailable> {
        let partitions = match sides {
            [Side::UsersOf(item)] => {
                std::slice::from_ref(&self.partitions()[self.partition_of(item)])
            }
            _ => self.partitions(),
        };
        let end = |side: &&Side| match side {
            Side::UsersOf(item) => End::Item(item.id.clone()),
            Side::ItemsOf(user, _) => End::User(user.clone()),
        };
        let ends: Vec<End> = sides.iter().map(end).collect();
        let waits = partitions.iter().map(async |partition| {
            let last = partition.serving()?.last_write(&ends).await?;
            self.instance.gate.reach(partition.id, last).await?;
            self.instance.lists.require(partition.id, last);
            Ok(last)
        });
        try_join_all(waits).await
    }
}
