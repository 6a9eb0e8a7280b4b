//! `max_per_user`: removes a user's oldest edges once they have too many.
//!
//! A user's edges lie in every partition, so only the ledger can count them. It notes who has added
//! one, in the transaction that adds it.

use std::time::Duration;

use like_ledger::CapCheck;
use like_log::Origin;
use like_runtime::telemetry::Alarm;
use tokio::time::{Instant, sleep};

use super::{STEP, Setback, sweep};
use crate::likes::Likes;

const POLL: Duration = Duration::from_millis(100);
const CHECKS_AT_ONCE: i64 = 10_000;
const REMOVALS_AT_ONCE: i64 = 5000;

pub async fn enforce(likes: &Likes) {
    let config = &likes.instance.config;
    if config.actions().all(|action| action.max_per_user.is_none()) {
        return;
    }
    let mut alarm = Alarm::new("keeping users within max_per_user");
    loop {
        // The lease only saves work: of two removals of one edge, the second is superseded.
        if likes.partitions()[0].holds_lease() {
            match round(likes).await {
                Ok(true) => continue,
                Ok(false) => alarm.clear(),
                Err(setback) => alarm.raise(setback),
            }
        }
        sleep(POLL).await;
    }
}

/// True if there is more to do at once.
async fn round(likes: &Likes) -> Result<bool, Setback> {
    let (config, ledger) = (&likes.instance.config, &likes.instance.jobs.ledger);
    let checks = ledger.cap_checks(CHECKS_AT_ONCE).await?;
    if checks.is_empty() {
        return Ok(false);
    }
    let with_cap = |check: &CapCheck| {
        let action = config.actions().find(|action| check.is_of(&action.name))?;
        Some((*check, action.max_per_user?))
    };
    let checks: Vec<_> = checks.iter().filter_map(with_cap).collect();
    // A user who dropped one edge to add another may have done so in two partitions.
    likes.catch_up(None).await?;
    let listing = ledger.past_caps(&checks, REMOVALS_AT_ONCE).await?;
    let is_full =
        checks.len() as i64 == CHECKS_AT_ONCE || listing.traces.len() as i64 == REMOVALS_AT_ONCE;
    let sent = sweep::send(likes, listing, Origin::Cap, Instant::now() + STEP).await;
    sent.failure.map_or(Ok(is_full), |why| Err(why.into()))
}
