//! Reads the outcomes that write.lua returns to its caller and stores in the outbox.

use like_core::{ActionName, Entry, Item, Op, Origin, Write};

use crate::{StoreError, scripts::constants::*};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteStatus {
    Unchanged,
    Changed,
    /// The edge has a later write, which stays in effect.
    Superseded,
    /// The user is suspended or is being erased.
    UserBlocked,
    /// The item is a user who is being erased.
    ItemErased,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub write_status: WriteStatus,
    pub active: bool,
    pub count: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    Done(Outcome),
    /// The item, or another of its group, is cold or partial. The ledger must be asked first.
    Cold,
    /// The edge of a conditional write may have changed, so the write must be decided again.
    Conflict,
}

impl Attempt {
    pub(super) fn done(write_status: WriteStatus, active: bool, count: i64) -> Self {
        Self::Done(Outcome {
            write_status,
            active,
            count,
        })
    }

    pub(super) fn decode(write: &Write, outcome: Option<(u8, i64)>) -> Result<Self, StoreError> {
        let (code, count) = outcome.ok_or_else(|| corrupt("a write has no outcome"))?;
        Ok(match code {
            OUTCOME_UNCHANGED => Self::done(WriteStatus::Unchanged, write.is_active(), count),
            OUTCOME_CHANGED => Self::done(WriteStatus::Changed, write.is_active(), count),
            OUTCOME_COLD => Self::Cold,
            OUTCOME_CONFLICT => Self::Conflict,
            OUTCOME_BLOCKED => Self::done(WriteStatus::UserBlocked, false, count),
            OUTCOME_READ_OFF => Self::done(WriteStatus::Superseded, false, count),
            OUTCOME_READ_ON => Self::done(WriteStatus::Superseded, true, count),
            _ => return Err(corrupt(format!("a write has the unknown outcome {code}"))),
        })
    }
}

fn corrupt(why: impl std::fmt::Display) -> StoreError {
    StoreError::Corrupt(format!("an outbox entry that cannot be read: {why}"))
}

/// Each outcome's code and count.
fn unpack(packed: &[u8]) -> impl Iterator<Item = (u8, i64)> {
    let (outcomes, _) = packed.as_chunks::<OUTCOME_BYTES>();
    (outcomes.iter()).map(|&[code, count @ ..]| (code, f64::from_le_bytes(count) as i64))
}

/// One outcome for each write that was sent, without those of the actions that it displaced.
pub(super) fn of_sent_writes(packed: &[u8]) -> impl Iterator<Item = (u8, i64)> {
    unpack(packed).filter(|(code, _)| *code < OUTCOME_DISPLACED)
}

/// The applied writes of a batch in the outbox, which was accepted at the time `at`.
pub(crate) fn entries(encoded: &[u8], packed: &[u8], at: i64) -> Result<Vec<Entry>, StoreError> {
    let (groups, writes): (Vec<Vec<ActionName>>, Vec<Write>) =
        like_core::decode(encoded).map_err(corrupt)?;
    let mut entries = Vec::with_capacity(packed.len() / OUTCOME_BYTES);
    let mut add = |write, changed, count| {
        entries.push(Entry {
            write,
            changed,
            count,
            at,
        })
    };
    let mut outcomes = unpack(packed).peekable();
    for write in writes {
        while let Some((code, count)) = outcomes.next_if(|(code, _)| *code >= OUTCOME_DISPLACED) {
            let group = groups.iter().find(|all| all.contains(&write.item.action));
            let action = group.and_then(|group| group.get(usize::from(code - OUTCOME_DISPLACED)));
            let action = action.ok_or_else(|| corrupt("a displaced action is in no group"))?;
            add(displaced(action, &write), true, count);
        }
        if let Attempt::Done(outcome) = Attempt::decode(&write, outcomes.next())?
            && matches!(
                outcome.write_status,
                WriteStatus::Changed | WriteStatus::Unchanged
            )
        {
            add(
                write,
                outcome.write_status == WriteStatus::Changed,
                outcome.count,
            );
        }
    }
    Ok(entries)
}

/// The write that turns `action` off because another action of its group was turned on.
fn displaced(action: &ActionName, by: &Write) -> Write {
    let (action, id) = (action.clone(), by.item.id.clone());
    Write {
        origin: match by.origin {
            Origin::Import => Origin::Import,
            _ => Origin::Group,
        },
        at: by.at,
        ..Write::new(Item { action, id }, by.user.clone(), Op::Off)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_or_missing_outcome_is_an_error() {
        let (action, id) = (ActionName::new("post", "like"), "1".parse().unwrap());
        let write = Write::toggle(Item { action, id }, "7".parse().unwrap(), true);
        let encoded = like_core::encode(&(Vec::<Vec<ActionName>>::new(), vec![write]));
        let read = |code| entries(&encoded, &[code, 0, 0, 0, 0, 0, 0, 0, 0], 1);
        assert_eq!(read(OUTCOME_CHANGED).unwrap().len(), 1);
        assert_eq!(read(OUTCOME_READ_ON).unwrap().len(), 0);
        for unreadable in [read(7), read(OUTCOME_DISPLACED), entries(&encoded, &[], 1)] {
            assert!(matches!(unreadable, Err(StoreError::Corrupt(_))));
        }
    }
}
