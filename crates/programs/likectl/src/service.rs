//! Checks of the running service's status that commands make before they start.

use std::time::Duration;

use anyhow::{Result, bail};
use like_client::{
    Client,
    wire::{PartitionState, Status, StoreState},
};
use tokio::time::{Instant, sleep};

use crate::{console::progress, target::explain};

const POLL: Duration = Duration::from_millis(50);
/// How long the ledger may stand still while it is waited for.
const STALL: Duration = Duration::from_secs(30);

/// Returns the status, and fails if Redis or Postgres is away.
pub async fn require_stores(client: &Client) -> Result<Status> {
    let status = client.status().await.map_err(|e| explain(client, e))?;
    let needed = [&status.stores.redis, &status.stores.postgres];
    if needed.iter().any(|store| store.state == StoreState::Away) {
        bail!("{}", status.problems.join("\n"));
    }
    Ok(status)
}

/// Fails if the ledger has lost writes, until an operator accepts the loss.
pub fn require_no_loss(status: &Status) -> Result<()> {
    let mut partitions = status.partitions.iter();
    match partitions.find(|partition| partition.state == PartitionState::Lost) {
        Some(lost) => bail!(
            "partition {}: {}",
            lost.id,
            lost.problem.as_deref().unwrap_or("it has lost writes")
        ),
        None => Ok(()),
    }
}

/// Fails if a store is away or the ledger has lost writes.
pub async fn require_usable(client: &Client) -> Result<()> {
    require_no_loss(&require_stores(client).await?)
}

/// Waits until the ledger has every write that has been accepted by now. Returns the last of them
/// in each partition.
pub async fn catch_up(client: &Client) -> Result<Vec<i64>> {
    let _progress = progress("waiting for the ledger");
    let (mut status, mut moved) = (require_stores(client).await?, Instant::now());
    // A partition that is between epochs has no head yet.
    let mut heads = vec![None; status.partitions.len()];
    let mut has_reached = |status: &Status| {
        let mut reached = true;
        for (partition, head) in status.partitions.iter().zip(&mut heads) {
            *head = head.or(partition.head);
            reached &= head.is_some() && partition.position >= *head;
        }
        reached
    };
    while !has_reached(&status) {
        require_no_loss(&status)?;
        if moved.elapsed() > STALL {
            bail!("the ledger is behind and does not move; `likectl status` says why");
        }
        sleep(POLL).await;
        let applied = std::mem::replace(&mut status, require_stores(client).await?).applied;
        if status.applied > applied {
            moved = Instant::now();
        }
    }
    Ok(heads.into_iter().flatten().collect())
}
