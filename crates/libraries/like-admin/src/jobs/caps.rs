//! `max_per_user`: removes a user's oldest edges once they have too many.
//!
//! A user's edges lie in every partition, so only the ledger can count them. It notes who has added
//! one, in the transaction that adds it, for as long as any instance has a cap on the action. Only an
//! instance that has the cap itself removes edges.

use std::time::Duration;

use like_core::Origin;
use like_engine::{EngineError, Unavailable};
use like_ledger::CapCheck;
use like_runtime::telemetry::Task;
use tokio::time::{Instant, sleep};

use super::{STEP, sweep};
use crate::Admin;

const POLL: Duration = Duration::from_millis(100);
/// The pace of an instance that does not hold the first partition's lease. In a rollout it may be the
/// only one that has the cap.
const STANDBY_POLL: Duration = Duration::from_secs(1);
const RENEW_EVERY: Duration = Duration::from_secs(60);
/// A check steps over as many of its user's edges as the cap allows.
const EDGES_AT_ONCE: u32 = 5_000_000;
const REMOVALS_AT_ONCE: i64 = 5000;

pub async fn enforce(likes: &Admin) {
    let config = &likes.instance.config;
    if config.actions().all(|action| action.max_per_user.is_none()) {
        return;
    }
    let task = Task::periodic("caps", "keeping users within max_per_user");
    let mut renewed = Instant::now();
    loop {
        if renewed.elapsed() > RENEW_EVERY {
            match likes.jobs.ledger.renew_caps().await {
                Ok(()) => renewed = Instant::now(),
                Err(error) => task.failed(error),
            }
        }
        match round(likes).await {
            Ok(true) => {
                task.progressed();
                continue;
            }
            Ok(false) => task.idle(),
            Err(setback) => task.failed(setback),
        }
        // The lease only saves work: of two removals of one edge, the second is superseded.
        let holds_lease = likes.partitions()[0].holds_lease();
        sleep(if holds_lease { POLL } else { STANDBY_POLL }).await;
    }
}

/// True if there is more to do at once.
async fn round(likes: &Admin) -> Result<bool, EngineError> {
    let (config, ledger) = (&likes.instance.config, &likes.jobs.ledger);
    let batch = &likes.jobs.sizes.cap_checks;
    let size = batch.get();
    let checks = ledger.cap_checks(size as i64).await?;
    if checks.is_empty() {
        return Ok(false);
    }
    let with_cap = |check: &CapCheck| {
        let action = config.actions().find(|action| check.is_of(&action.name))?;
        Some((*check, action.max_per_user?))
    };
    let mut edges = 0;
    let fits = |(_, cap): &(CapCheck, u32)| {
        edges += cap;
        edges <= EDGES_AT_ONCE
    };
    let taken: Vec<_> = checks
        .iter()
        .filter_map(with_cap)
        .take_while(fits)
        .collect();
    // A user who dropped one edge to add another may have done so in two partitions.
    let heads = likes.catch_up_however_long(&[]).await?;
    let removals = REMOVALS_AT_ONCE.min(size as i64);
    let listing = batch.measure(size, ledger.past_caps(&taken, &heads, removals));
    let listing = listing.await?.ok_or(Unavailable::Behind)?;
    let is_full = taken.len() < checks.len()
        || checks.len() == size
        || listing.traces.len() as i64 == removals;
    let sent = sweep::send(
        likes,
        listing,
        sweep::undo(Origin::Cap),
        Instant::now() + STEP,
    )
    .await;
    sent.failure.map_or(Ok(is_full), |why| Err(why.into()))
}
