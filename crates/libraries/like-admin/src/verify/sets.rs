//! Compares the resident sets with the ledger's edges.
//!
//! The ledger is read first, at some position, and Redis after it, at some head. The outbox has the
//! writes between the two, so even an item that changes all the time is compared exactly.

use std::time::Duration;

use like_engine::{
    Unavailable,
    operations::{Compared, Listed, ResidentSets, ToggleWrites},
};
use like_ledger::BatchSize;
use like_wire::{Difference, Place};

use super::{
    cursor::{Cursor, Extent, Part},
    page::{ITEMS, Page, VerifyError, difference},
};

/// One script looks for all of these, and blocks Redis for a few milliseconds.
static EDGES: BatchSize = BatchSize::new(10_000, 10_000, Duration::from_secs(5));
/// If the ledger lacks more writes than this, the items that have changed since are skipped.
const MAX_LAG: i64 = 100_000;

enum SetCheck {
    Matches,
    Changing,
    Differs(Difference),
}

impl Page<'_> {
    pub async fn compare_sets(&mut self, partition: u16) -> Result<(), VerifyError> {
        let mut sets = self.engine.resident_sets(partition).await?;
        let is_new_epoch = self.cursor.epoch != sets.epoch;
        if self.options.repair && is_new_epoch {
            // A damaged set may have been loaded again since, and survive only in a read cache.
            sets.clear_read_caches().await?;
        }
        if self.cursor.queue.is_empty() || is_new_epoch {
            let listed = self.scan(&mut sets).await?;
            self.cursor.queue = listed.into_iter().map(|one| one.item).collect();
            self.cursor.queue.sort_unstable();
        }
        let limit = EDGES.get();
        let read = self
            .cursor
            .read(&self.ledger.audit, limit as i64, Some(partition));
        let (stored, parts) = EDGES.measure(limit, read).await?;
        if parts.is_empty() {
            return Ok(());
        }
        if stored.epoch != sets.epoch {
            return Err(Unavailable::Opening.into());
        }
        let asked = parts.iter().map(|part| (&part.item, users(part).collect()));
        let redis = sets.compare(&Vec::from_iter(asked)).await?;
        // An item that was evicted and loaded again no longer knows when it last changed.
        let is_settled = |set: &Compared| set.written.max(redis.evicted) <= stored.position;
        let mut later = None;
        if !redis.sets.iter().flatten().all(is_settled) && redis.head - stored.position <= MAX_LAG {
            let items = parts.iter().map(|part| &part.item);
            later = (sets.writes_between(items, stored.position, redis.head)).await?;
        }
        drop(sets);

        let (none, mut wrong) = (ToggleWrites::default(), Vec::new());
        for (part, set) in parts.iter().zip(&redis.sets) {
            let action = self.engine.config.action(&part.item.action);
            let is_tally = action.is_some_and(|action| action.is_tally());
            let check = set.as_ref().map(|set| match &later {
                Some(later) if !is_tally => check_toggle(part, set, &later[&part.item]),
                _ if !is_settled(set) => SetCheck::Changing,
                _ if is_tally => check_tally(part, set),
                _ => check_toggle(part, set, &none),
            });
            match check {
                Some(SetCheck::Matches) if part.extent == Extent::More => continue,
                Some(SetCheck::Matches) => self.report.compared += 1,
                Some(SetCheck::Changing) => self.report.changing += 1,
                Some(SetCheck::Differs(difference)) => {
                    self.report.compared += 1;
                    self.report.differences.push(difference);
                    wrong.push(&part.item);
                }
                None => {}
            }
            self.cursor.skip_rest();
        }
        self.repair(&wrong).await
    }

    /// Lists the next resident items of the request's actions. In a new epoch it starts again.
    pub async fn scan(&mut self, sets: &mut ResidentSets) -> Result<Vec<Listed>, VerifyError> {
        if self.cursor.epoch != sets.epoch {
            self.cursor = Cursor::default();
            self.cursor.epoch = sets.epoch;
        }
        let from = self.cursor.after.as_deref().map_or(Ok(0), str::parse);
        let from = from.map_err(|_| VerifyError::Cursor)?;
        let (mut listed, next) = sets.scan(from, ITEMS).await?;
        self.cursor.after = (next != 0).then(|| next.to_string());
        listed.retain(|one| self.options.actions.contains(&one.item.action));
        Ok(listed)
    }
}

fn users(part: &Part) -> impl Iterator<Item = &str> {
    part.counted.users.split_terminator('\n')
}

fn check_tally(part: &Part, set: &Compared) -> SetCheck {
    let (found, expected) = (set.count, part.counted.count);
    if found == expected {
        return SetCheck::Matches;
    }
    let detail = format!("its total in Redis is {found}, but the ledger has {expected}");
    let difference = difference(&part.item, Place::Redis, found, expected, detail);
    SetCheck::Differs(difference)
}

/// A set matches if it has all of the ledger's members and is no larger, after the `later` writes.
fn check_toggle(part: &Part, set: &Compared, later: &ToggleWrites) -> SetCheck {
    let edges = match part.extent {
        _ if later.is_empty() => part.edges(),
        Extent::Whole => {
            let untouched = users(part).filter(|user| !later.contains_key(*user));
            Some((untouched.count() + later.values().filter(|on| **on).count()) as i64)
        }
        Extent::More | Extent::Rest(_) => None,
    };
    let Compared { count, size, .. } = *set;
    let detail = match (set.lacks.iter().find(|u| !later.contains_key(*u)), edges) {
        (Some(user), _) => format!("its set in Redis lacks the user {user:?}"),
        (_, Some(edges)) if size != edges => {
            format!("its set in Redis has {size} members, but the ledger has {edges} edges")
        }
        _ if count != size => format!("its count in Redis is {count}, but its set has {size}"),
        (_, None) if part.extent != Extent::More => return SetCheck::Changing,
        _ => return SetCheck::Matches,
    };
    let expected = edges.unwrap_or(part.counted.count);
    let found = if size == expected { count } else { size };
    let difference = difference(&part.item, Place::Redis, found, expected, detail);
    SetCheck::Differs(difference)
}
