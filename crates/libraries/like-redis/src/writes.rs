//! Batched writes to the items that are not cold, and the form in which the outbox keeps them.

use foldhash::{HashMap, HashMapExt};
use like_core::{ActionName, Entry, Item, Op, Origin, Version, Write};
use like_events::Id;

use crate::{Record, Session, StoreError, erased, roster, scripts, sets::TOGGLE};

// The codes of write.lua.
const LOOK: u8 = 2;
const LOOKED_UP: u8 = 8;
const GUARDED: u8 = 16;
const UNBARRED: u8 = 32;
const CHANGED: u8 = 1;
const DISPLACED: u8 = 128;
const OUTCOME_BYTES: usize = 9;

#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    pub write: &'a Write,
    /// Every action of its group, or none.
    pub rivals: &'a [ActionName],
    pub mode: Mode,
    pub stored: Option<&'a StoredEdge>,
}

/// What the ledger had of a write's user, which a write to a partial set needs.
#[derive(Clone, Debug)]
pub struct StoredEdge {
    pub position: Version,
    /// For the write's action, or for each of its group, whether it was on.
    pub active: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plain,
    /// Applied only if its edge has not been written since the batch's `since`.
    Guarded,
    /// As guarded, but it has been superseded and only looks at its edge.
    Look,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Unchanged,
    Changed,
    /// A later write to its edge stands.
    Superseded,
    /// The user is suspended or is being erased.
    Barred,
    /// The item is a user who is being erased.
    ItemErased,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub verdict: Verdict,
    pub active: bool,
    pub count: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attempt {
    Done(Outcome),
    /// Its item, or another of its group, is cold or partial: the ledger has to be asked first.
    Cold,
    /// Its guard has to be decided again.
    Again,
}

#[derive(Debug)]
pub struct Written {
    /// The last version in the outbox.
    pub head: Version,
    pub degraded: bool,
    /// For each write in order.
    pub attempts: Vec<Attempt>,
    encoded: Vec<u8>,
    outcomes: Vec<u8>,
    /// When the batch was appended to the outbox, or 0 if it was not.
    at: i64,
}

impl Written {
    /// What the outbox holds of this batch.
    pub fn record(&self) -> Result<Option<Record>, StoreError> {
        let entries = (self.at > 0).then(|| entries(&self.encoded, &self.outcomes, self.at));
        let last = self.head;
        Ok(entries.transpose()?.map(|entries| Record { last, entries }))
    }
}

/// Each code and count that write.lua packed.
fn unpack(bytes: &[u8]) -> impl Iterator<Item = (u8, i64)> {
    let (outcomes, _) = bytes.as_chunks::<OUTCOME_BYTES>();
    (outcomes.iter()).map(|&[code, count @ ..]| (code, f64::from_le_bytes(count) as i64))
}

fn attempt(write: &Write, (code, count): (u8, i64)) -> Attempt {
    let (verdict, active) = match code {
        0 => (Verdict::Unchanged, write.is_active()),
        CHANGED => (Verdict::Changed, write.is_active()),
        2 => return Attempt::Cold,
        3 => return Attempt::Again,
        4 => (Verdict::Barred, false),
        seen => (Verdict::Superseded, seen == 6),
    };
    Attempt::Done(Outcome {
        verdict,
        active,
        count,
    })
}

/// The entries of one batch in the outbox.
pub(crate) fn entries(encoded: &[u8], outcomes: &[u8], at: i64) -> Result<Vec<Entry>, StoreError> {
    let unreadable = |why: &dyn std::fmt::Display| {
        StoreError::Corrupt(format!("an outbox entry that cannot be read: {why}"))
    };
    let (groups, writes): (Vec<Vec<ActionName>>, Vec<Write>) =
        like_core::decode(encoded).map_err(|why| unreadable(&why))?;
    let mut entries = Vec::with_capacity(outcomes.len() / OUTCOME_BYTES);
    let mut outcomes = unpack(outcomes).peekable();
    for write in writes {
        while let Some((code, count)) = outcomes.next_if(|(code, _)| *code >= DISPLACED) {
            let group = groups.iter().find(|all| all.contains(&write.item.action));
            let rival = group.and_then(|group| group.get(usize::from(code - DISPLACED)));
            entries.push(Entry {
                write: displaced(&write, rival.ok_or_else(|| unreadable(&"no such group"))?),
                changed: true,
                count,
                at,
            });
        }
        if let Some((code @ ..=CHANGED, count)) = outcomes.next() {
            entries.push(Entry {
                write,
                changed: code == CHANGED,
                count,
                at,
            });
        }
    }
    Ok(entries)
}

/// The write by which another turned a rival off.
fn displaced(by: &Write, rival: &ActionName) -> Write {
    Write {
        item: Item {
            action: rival.clone(),
            id: by.item.id.clone(),
        },
        user: by.user.clone(),
        op: Op::Off,
        origin: match by.origin {
            Origin::Import => Origin::Import,
            _ => Origin::Group,
        },
        at: by.at,
        despite_suspension: false,
    }
}

/// The sets of a batch, and what write.lua is to do with them.
#[derive(Default)]
struct Plan<'a> {
    sets: Vec<(&'a ActionName, &'a Id)>,
    /// For each set, what a new record has in place of its number of keys.
    types: Vec<u8>,
    steps: Vec<u8>,
    /// The first and last set of each item's group.
    spans: Vec<u8>,
    groups: Vec<&'a [ActionName]>,
}

impl<'a> Plan<'a> {
    fn of(commands: &[Command<'a>]) -> Self {
        let mut plan = Self::default();
        plan.steps.reserve(3 * commands.len());
        let mut firsts = HashMap::with_capacity(commands.len());
        for command in commands {
            let Item { action, id } = &command.write.item;
            let actions = match command.rivals {
                [] => std::slice::from_ref(action),
                rivals => rivals,
            };
            let first = *(firsts.entry((&actions[0], id))).or_insert_with(|| plan.add(actions, id));
            let keys = if command.write.is_toggle() { TOGGLE } else { 0 };
            plan.types.resize(plan.sets.len(), keys as u8);
            let place = command.rivals.iter().position(|rival| rival == action);
            plan.step(first + place.unwrap_or(0) as u16, command);
        }
        plan
    }

    /// Adds an item's sets, and returns the number of the first.
    fn add(&mut self, actions: &'a [ActionName], id: &'a Id) -> u16 {
        let first = self.sets.len() as u16 + 1;
        self.sets.extend(actions.iter().map(|action| (action, id)));
        if actions.len() > 1 {
            let span = [first, self.sets.len() as u16];
            self.spans.extend(span.map(u16::to_le_bytes).as_flattened());
            if self.groups.iter().all(|known| known[0] != actions[0]) {
                self.groups.push(actions);
            }
        }
        first
    }

    fn step(&mut self, set: u16, command: &Command<'_>) {
        let Command {
            write,
            mode,
            stored,
            ..
        } = command;
        let op = match write.op {
            _ if *mode == Mode::Look => LOOK,
            Op::Off => 0,
            Op::On => 1,
            Op::Add { .. } => 3,
            Op::Raise(_) => 4,
            Op::Forget => 5,
            Op::Reset => 6,
        };
        let guarded = *mode != Mode::Plain;
        let unbarred = !write.origin.is_the_users() || write.despite_suspension;
        let steps = &mut self.steps;
        steps.extend(set.to_le_bytes());
        let flags = LOOKED_UP * u8::from(stored.is_some())
            + GUARDED * u8::from(guarded)
            + UNBARRED * u8::from(unbarred);
        steps.push(op + flags);
        if guarded {
            let trace = write.trace();
            steps.extend((trace.len() as u16).to_le_bytes());
            steps.extend(trace);
        }
        if let Some(StoredEdge { position, active }) = stored {
            steps.extend((*position as f64).to_le_bytes());
            steps.push(active.len() as u8);
            steps.extend(active.iter().copied().map(u8::from));
        }
        match write.op {
            Op::Add { once_per, request } => {
                let (lasts, key) = request.map(|r| (r.lasts, r.key())).unwrap_or_default();
                steps.extend((once_per as f64).to_le_bytes());
                steps.extend((lasts as f64).to_le_bytes());
                steps.push(key.len() as u8);
                steps.extend(key.bytes());
            }
            Op::Raise(total) => steps.extend((total as f64).to_le_bytes()),
            _ => {}
        }
    }
}

impl Session {
    /// Applies all of the writes, or none and returns the users they name who are being erased.
    pub(crate) async fn try_write(
        &mut self,
        commands: &[Command<'_>],
        since: Version,
        max_backlog: u32,
    ) -> Result<(Written, Vec<String>), StoreError> {
        let plan = Plan::of(commands);
        let writes: Vec<&Write> = commands.iter().map(|command| command.write).collect();
        let keys = &self.keys;
        let mut call = scripts::WRITE.call(9 + plan.sets.len());
        call.arg(&keys.meta).arg(&keys.items).arg(&keys.large);
        call.arg(&keys.outbox).arg(&keys.barred).arg(&keys.expiring);
        call.arg(&keys.roster).arg(&keys.erased).arg(&keys.removals);
        let (mut buffer, mut prints) = (String::new(), Vec::with_capacity(plan.sets.len()));
        for (action, id) in plan.sets {
            call.arg(keys.set_of(action, id, &mut buffer));
            prints.push(roster::print(action, id.as_str()));
        }
        let encoded = like_core::encode(&(plan.groups, &writes));
        call.arg(keys.epoch).arg(max_backlog).arg(&encoded);
        call.arg(plan.steps).arg(plan.spans).arg(since);
        call.arg(prints.as_flattened()).arg(plan.types);
        call.arg(erased::named(&writes));
        for write in &writes {
            call.arg(write.user_text());
        }
        let (head, degraded, at, outcomes, erased): (_, _, _, Vec<u8>, _) =
            self.run(&scripts::WRITE, &call).await?;
        let own = unpack(&outcomes).filter(|(code, _)| *code < DISPLACED);
        let attempts = writes.into_iter().zip(own);
        let written = Written {
            head,
            degraded,
            attempts: attempts.map(|(write, own)| attempt(write, own)).collect(),
            encoded,
            outcomes,
            at,
        };
        Ok((written, erased))
    }
}
