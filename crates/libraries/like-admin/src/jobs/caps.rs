//! Enforces `max_per_user` by removing a user's oldest edges once they have too many.
//!
//! A user's edges are spread over all partitions, so only the ledger can count them. It queues a
//! check in the transaction that adds an edge to a capped action. An instance takes only the checks
//! of the actions that have a cap in its own configuration.

use std::time::Duration;

use like_core::Origin;
use like_engine::{Engine, EngineError, Unavailable};
use like_ledger::{BatchSize, CapCheck, CapStore};
use like_runtime::telemetry::Task;
use tokio::time::{Instant, sleep};

use super::{
    edges,
    step::{STEP_LIMIT, rows_up_to},
};

const LEADER_POLL: Duration = Duration::from_millis(100);
/// The other instances poll too, because during a rollout the leader may not have the cap yet. If
/// two of them remove the same edge, the second write is superseded.
const STANDBY_POLL: Duration = Duration::from_secs(1);
const RENEW_EVERY: Duration = Duration::from_secs(60);
/// A check reads as many edges as its cap allows. This limits their sum in one query.
const EDGES_AT_ONCE: u32 = 5_000_000;
const REMOVALS_AT_ONCE: usize = 5000;

pub async fn enforce(engine: &Engine, store: &CapStore) {
    if (engine.config.actions()).all(|action| action.max_per_user.is_none()) {
        return;
    }
    let task = Task::periodic("caps", "keeping users within max_per_user");
    let batch = rows_up_to(10_000);
    let mut renewed = Instant::now();
    loop {
        if renewed.elapsed() > RENEW_EVERY {
            match store.renew().await {
                Ok(()) => renewed = Instant::now(),
                Err(error) => task.failed(error),
            }
        }
        match check_batch(engine, store, &batch).await {
            Ok(true) => {
                task.progressed();
                continue;
            }
            Ok(false) => task.idle(),
            Err(error) => task.failed(error),
        }
        let is_leader = engine.is_leader();
        sleep(if is_leader { LEADER_POLL } else { STANDBY_POLL }).await;
    }
}

/// Returns whether more work is waiting.
async fn check_batch(
    engine: &Engine,
    store: &CapStore,
    batch: &BatchSize,
) -> Result<bool, EngineError> {
    let size = batch.get();
    let checks = store.checks(size as i64).await?;
    if checks.is_empty() {
        return Ok(false);
    }
    let with_cap = |check: &CapCheck| {
        let action = (engine.config.actions()).find(|action| check.is_of(&action.name))?;
        Some((*check, action.max_per_user?))
    };
    let mut edges = 0;
    let fits = |(_, cap): &(CapCheck, u32)| {
        edges += cap;
        edges <= EDGES_AT_ONCE
    };
    let taken = Vec::from_iter(checks.iter().filter_map(with_cap).take_while(fits));
    // A user may have removed an edge in one partition to add one in another. The ledger needs both.
    let heads = engine.catch_up(None).await?;
    let removals = REMOVALS_AT_ONCE.min(size);
    let listing = batch.measure(size, store.list_excess(&taken, &heads, removals as i64));
    let listing = listing.await?.ok_or(Unavailable::Behind)?;
    let has_more =
        taken.len() < checks.len() || checks.len() == size || listing.edges.len() == removals;
    let deadline = Instant::now() + STEP_LIMIT;
    let sent = edges::send(engine, listing, edges::undo(Origin::Cap), deadline).await;
    sent.failure.map_or(Ok(has_more), |why| Err(why.into()))
}
