//! `max_per_user`: removes a user's oldest edges once they have too many.
//!
//! A user's edges lie in every partition, so only the ledger can count them. It notes who has added
//! one, in the transaction that adds it.

use std::time::Duration;

use foldhash::HashSet;
use like_ledger::CapCheck;
use like_log::{Op, Origin, Write};
use like_runtime::{Config, telemetry::Alarm};
use tokio::time::{Instant, sleep};

use super::{STEP, sweep};
use crate::{likes::Likes, setback::Setback, unavailable::Unavailable};

const POLL: Duration = Duration::from_millis(100);
const CHECKS_AT_ONCE: i64 = 10_000;
/// A check steps over as many of its user's edges as the cap allows.
const EDGES_AT_ONCE: u32 = 5_000_000;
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
    let listing = ledger.past_caps(&taken, &heads, REMOVALS_AT_ONCE).await?;
    let listing = listing.ok_or(Unavailable::Behind)?;
    let is_full = taken.len() < checks.len()
        || checks.len() as i64 == CHECKS_AT_ONCE
        || listing.traces.len() as i64 == REMOVALS_AT_ONCE;
    let sent = sweep::send(
        likes,
        listing,
        sweep::undo(Origin::Cap),
        Instant::now() + STEP,
    )
    .await;
    sent.failure.map_or(Ok(is_full), |why| Err(why.into()))
}

/// The first of a request's writes that must wait for those before it: it adds to a capped action,
/// and one of them may make room for it, but be held up by a load.
pub fn must_wait(writes: &[Write], config: &Config) -> Option<usize> {
    if writes.len() < 2 {
        return None;
    }
    let mut making_room = HashSet::default();
    writes.iter().position(|write| {
        let Some(action) = config.action(&write.item.action) else {
            return false;
        };
        let is_capped = action.max_per_user.is_some();
        if is_capped && write.op == Op::On && making_room.contains(&write.user) {
            return true;
        }
        if (is_capped && write.op == Op::Off) || action.rivals.is_some() {
            making_room.insert(&write.user);
        }
        false
    })
}
