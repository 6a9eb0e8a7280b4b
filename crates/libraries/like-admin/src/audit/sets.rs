//! Resident sets against the ledger's edges.
//!
//! The ledger is read first, at a position, and Redis after it, at a head. The outbox has the writes
//! between the two, so even an item that never rests is compared exactly, with no waiting.

use std::time::Duration;

use foldhash::HashMap;
use like_core::{Item, Op, Version};
use like_engine::Unavailable;
use like_ledger::BatchSize;
use like_redis::{Compared, Listed, Record, Session, StoreError};
use like_wire::{AuditPage, Difference, Place};

use super::{
    Audit, Halt, ITEMS, Walk, difference,
    walk::{Extent, Part},
};

/// One script looks for all of these, and blocks Redis for some milliseconds.
static EDGES: BatchSize = BatchSize::new(10_000, 10_000, Duration::from_secs(5));
/// With the ledger further behind than this, items that have changed since are left out.
const MAX_LAG: i64 = 100_000;
const RECORDS_PER_READ: usize = 32;

/// For each user who wrote to an item, whether the last write left the toggle on.
type Writes = HashMap<String, bool>;

enum Verdict {
    Right,
    Changing,
    Wrong(Difference),
}

impl Audit<'_> {
    pub(super) async fn sets(
        &self,
        partition: u16,
        walk: &mut Walk,
        page: &mut AuditPage,
    ) -> Result<(), Halt> {
        let serving = self.serving(partition).await?;
        let mut session = serving.store.session().await?;
        if self.repair && walk.epoch != serving.epoch {
            // A damaged set may since have been loaded again, and live on only in a mirror.
            session.note_mended().await?;
        }
        if walk.queue.is_empty() || walk.epoch != serving.epoch {
            let listed = scan(&mut session, serving.epoch, walk).await?;
            walk.queue.extend(listed.into_iter().map(|one| one.item));
            walk.queue
                .retain(|item| self.actions.contains(&item.action));
            walk.queue.sort_unstable();
        }
        let ledger = &self.likes.instance.ledger;
        let limit = EDGES.get();
        let read = walk.read(ledger, limit as i64, Some(partition));
        let (census, parts) = EDGES.measure(limit, read).await?;
        if parts.is_empty() {
            return Ok(());
        }
        if census.epoch != serving.epoch {
            return Err(Unavailable::Opening.into());
        }
        let asked: Vec<_> = (parts.iter())
            .map(|part| (&part.item, users(part).collect()))
            .collect();
        let redis = session.compare(&asked).await?;
        // An item that was evicted and loaded again has forgotten when it last changed.
        let rests = |set: &Compared| set.written.max(redis.evicted) <= census.position;
        let later = match redis.sets.iter().flatten().all(rests) {
            true => None,
            false => writes(&mut session, &parts, census.position, redis.head).await?,
        };

        let (none, mut wrong) = (Writes::default(), Vec::new());
        for (part, set) in parts.iter().zip(&redis.sets) {
            let verdict = set.as_ref().map(|set| match &later {
                _ if self.is_tally(&part.item.action) => judge_tally(part, set, rests(set)),
                Some(later) => judge(part, set, &later[&part.item]),
                None if rests(set) => judge(part, set, &none),
                None => Verdict::Changing,
            });
            match verdict {
                Some(Verdict::Right) if part.extent == Extent::More => continue,
                Some(Verdict::Right) => page.compared += 1,
                Some(Verdict::Changing) => page.changing += 1,
                Some(Verdict::Wrong(difference)) => {
                    page.compared += 1;
                    page.differences.push(difference);
                    wrong.push(&part.item);
                }
                None => {}
            }
            walk.skip_rest();
        }
        drop(session);
        self.mend(&wrong, page).await
    }
}

/// Lists the next resident items. In another epoch than before, it starts again.
pub async fn scan(
    session: &mut Session,
    epoch: Version,
    walk: &mut Walk,
) -> Result<Vec<Listed>, Halt> {
    if walk.epoch != epoch {
        *walk = Walk::default();
        walk.epoch = epoch;
    }
    let cursor = walk.after.as_deref().map_or(Ok(0), str::parse);
    let cursor = cursor.map_err(|_| Halt::Cursor)?;
    let (listed, next) = session.scan(cursor, ITEMS).await?;
    walk.after = (next != 0).then(|| next.to_string());
    Ok(listed)
}

fn users(part: &Part) -> impl Iterator<Item = &str> {
    part.counted.users.split_terminator('\n')
}

/// The writes to each of these items after `position` and through `head`, if the outbox has all.
async fn writes<'a>(
    session: &mut Session,
    parts: &'a [Part],
    mut position: Version,
    head: Version,
) -> Result<Option<HashMap<&'a Item, Writes>>, StoreError> {
    if head - position > MAX_LAG {
        return Ok(None);
    }
    let mut writes: HashMap<_, _> = (parts.iter())
        .map(|part| (&part.item, Writes::default()))
        .collect();
    while position < head {
        let records = (session.outbox(position, RECORDS_PER_READ, Duration::ZERO)).await?;
        // A script appends whole records, so the head is the end of one.
        let is_next = |record: &Record| record.first() <= position + 1 && record.last <= head;
        if !records.first().is_some_and(is_next) {
            return Ok(None);
        }
        for record in records.into_iter().take_while(|record| record.last <= head) {
            position = record.last;
            for write in record.entries.into_iter().map(|entry| entry.write) {
                if let Some(writes) = writes.get_mut(&write.item) {
                    writes.insert(write.user_text().into(), write.op == Op::On);
                }
            }
        }
    }
    Ok(Some(writes))
}

fn wrong(part: &Part, found: i64, expected: i64, detail: String) -> Verdict {
    Verdict::Wrong(difference(
        &part.item,
        Place::Redis,
        found,
        expected,
        detail,
    ))
}

fn judge_tally(part: &Part, set: &Compared, rests: bool) -> Verdict {
    let (found, expected) = (set.count, part.counted.count);
    match rests {
        false => Verdict::Changing,
        true if found == expected => Verdict::Right,
        true => {
            let detail = format!("its total in Redis is {found}, but the ledger has {expected}");
            wrong(part, found, expected, detail)
        }
    }
}

/// A set is right if it has all of the ledger's members, and no more than that many.
fn judge(part: &Part, set: &Compared, later: &Writes) -> Verdict {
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
        (_, None) if part.extent != Extent::More => return Verdict::Changing,
        _ => return Verdict::Right,
    };
    let expected = edges.unwrap_or(part.counted.count);
    let found = if size == expected { count } else { size };
    wrong(part, found, expected, detail)
}
