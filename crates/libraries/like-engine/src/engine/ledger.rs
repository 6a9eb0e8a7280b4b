//! Waits for the ledger to have the writes accepted so far, and then queries it.

use std::time::Duration;

use futures_util::future::try_join_all;
use like_core::Version;
use like_ledger::{LedgerError, ListReader, Side};
use tokio::time::timeout;

use super::Engine;
use crate::{
    epoch::Urgency,
    error::{EngineError, Unavailable},
    read::EdgeEnd,
};

/// This leaves one second of a request's deadline for the query itself.
const CATCH_UP: Duration = Duration::from_secs(3);

impl Engine {
    /// The last version that each partition has accepted.
    pub async fn heads(&self) -> Result<Vec<Version>, Unavailable> {
        let partitions = self.partitions.iter();
        try_join_all(partitions.map(async |one| one.open()?.reader.last_write(&[]).await)).await
    }

    /// Waits until the ledger has each partition's writes through its version.
    pub async fn wait_for_ledger(
        &self,
        versions: &[Version],
        limit: Duration,
    ) -> Result<(), Unavailable> {
        let gate = &self.resources.gate;
        let wait = |(id, &version)| gate.wait_for(id, version, limit, Urgency::Urgent);
        try_join_all((0..).zip(versions).map(wait)).await.map(drop)
    }

    /// Waits until the ledger has every write accepted so far, and returns each partition's head.
    pub async fn catch_up(&self, limit: Option<Duration>) -> Result<Vec<Version>, Unavailable> {
        self.catch_up_on(&[], limit.unwrap_or(Duration::MAX)).await
    }

    /// The same for the writes to these sides only, or for all if there are none.
    async fn catch_up_on(
        &self,
        sides: &[&Side],
        limit: Duration,
    ) -> Result<Vec<Version>, Unavailable> {
        let partitions = match sides {
            [Side::UsersOf(item)] => {
                std::slice::from_ref(&self.partitions[self.partition_of(item)])
            }
            _ => &self.partitions,
        };
        let end = |side: &&Side| match side {
            Side::UsersOf(item) => EdgeEnd::Item(item.id.clone()),
            Side::ItemsOf(user, _) => EdgeEnd::User(user.clone()),
        };
        let (ends, gate) = (Vec::from_iter(sides.iter().map(end)), &self.resources.gate);
        let waits = partitions.iter().map(async |partition| {
            let last = partition.open()?.reader.last_write(&ends).await?;
            (gate.wait_for(partition.id, last, limit, Urgency::Urgent)).await?;
            // If Postgres fails over and loses these writes, later queries must fail and not omit them.
            self.lists.require(partition.id, last);
            Ok(last)
        });
        let reached = timeout(limit, try_join_all(waits)).await;
        reached.unwrap_or(Err(Unavailable::Behind))
    }

    /// Runs a query for a list, totals or a ranking. If the answer must be `fresh`, this first waits
    /// until the ledger has the writes to `sides`, or all writes if there are no sides.
    pub async fn query_ledger<T>(
        &self,
        fresh: bool,
        sides: &[&Side],
        query: impl AsyncFnOnce(&ListReader) -> Result<T, LedgerError>,
    ) -> Result<T, Unavailable> {
        let answer = async {
            if fresh {
                let _permit = self.reserve(1)?;
                self.catch_up_on(sides, CATCH_UP).await?;
            }
            Ok::<_, EngineError>(query(&self.lists).await?)
        };
        let answer = self.lists_task.attempt(answer).await;
        answer.map_err(|error| match error {
            EngineError::Unavailable(why) => why,
            EngineError::Ledger(error) if error.is_share_full() => Unavailable::Overloaded,
            _ => Unavailable::Query,
        })
    }
}
