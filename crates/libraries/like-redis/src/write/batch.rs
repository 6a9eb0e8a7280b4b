//! What write.lua is told to do.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashMapExt};
use like_core::{ActionName, Item, Op, Version, Write};
use serde::Serialize;

use crate::scripts::constants::{OP_ADD, OP_FORGET, OP_OFF, OP_ON, OP_RAISE, OP_READ, OP_RESET};

#[derive(Clone, Copy, Debug)]
pub struct Command<'a> {
    pub write: &'a Write,
    /// Every action of the write's group, or none if it has no group.
    pub rivals: &'a [ActionName],
    pub mode: Mode,
    pub stored: Option<&'a StoredEdge>,
}

/// What the ledger had for a write's user. A write to a partial set needs it.
#[derive(Clone, Debug)]
pub struct StoredEdge {
    pub position: Version,
    /// Whether the write's action, or each action of its group, was on.
    pub active: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Plain,
    /// The write is applied only if its edge has not been written since it was decided.
    Conditional,
    /// A conditional write that a later one has superseded. It only reads its edge.
    ReadOnly,
}

/// The script's first argument. Sets and writes are numbered from 1, as Lua does.
///
/// Each field is a column, because a Lua table for each write would slow the script down.
#[derive(Default, Serialize)]
pub(super) struct Batch<'a> {
    max_backlog: u32,
    ops: Vec<u8>,
    sets: Vec<usize>,
    /// The empty string stands for no user.
    users: Vec<&'a str>,
    /// `None` if every write is a plain toggle outside any group, which is the common case.
    extras: Option<Extras>,

    /// The item of each set.
    #[serde(skip)]
    pub items: Vec<Item>,
    /// The actions of each distinct group, which the outbox stores with the writes.
    #[serde(skip)]
    pub group_actions: Vec<&'a [ActionName]>,
    /// These are separate arguments, because Redis's MessagePack has no binary type.
    #[serde(skip)]
    pub search_keys: Vec<Vec<u8>>,
}

/// What only some sets or writes have, by their number.
#[derive(Default, Serialize)]
struct Extras {
    /// For the first set of each item's group, the last.
    group_ends: BTreeMap<usize, usize>,
    /// The sets that belong to tallies.
    is_tally: BTreeMap<usize, bool>,
    /// Such a write is applied even for a blocked user, and turns off no other action of its group.
    is_privileged: BTreeMap<usize, bool>,
    /// For a conditional write, the number of its search key.
    search_key: BTreeMap<usize, usize>,
    /// The fields of a [`StoredEdge`]. The second has a `1` or a `0` for each action.
    stored_position: BTreeMap<usize, Version>,
    stored_active: BTreeMap<usize, String>,
    /// For how many milliseconds a tally remembers the user.
    once_per: BTreeMap<usize, u64>,
    /// The key under which a tally remembers the request, and for how many milliseconds.
    request_key: BTreeMap<usize, String>,
    request_lasts: BTreeMap<usize, u64>,
    /// The total that a tally is raised to.
    total: BTreeMap<usize, i64>,
}

impl<'a> Batch<'a> {
    pub fn new(commands: &[Command<'a>], max_backlog: u32) -> Self {
        let mut batch = Self {
            max_backlog,
            ..Self::default()
        };
        let mut first_sets = HashMap::with_capacity(commands.len());
        for command in commands {
            let Item { action, id } = &command.write.item;
            let actions = match command.rivals {
                [] => std::slice::from_ref(action),
                group => group,
            };
            let first_set = (first_sets.entry((&actions[0], id)))
                .or_insert_with(|| batch.add_sets(actions, command.write));
            let place = actions.iter().position(|other| other == action);
            batch.add_write(*first_set + place.unwrap_or(0), command);
        }
        batch
    }

    fn extras(&mut self) -> &mut Extras {
        self.extras.get_or_insert_default()
    }

    /// Adds a set for each action of the write's group, and returns the number of the first.
    fn add_sets(&mut self, actions: &'a [ActionName], write: &Write) -> usize {
        let first = self.items.len() + 1;
        self.items.extend(actions.iter().map(|action| Item {
            action: action.clone(),
            id: write.item.id.clone(),
        }));
        if !write.is_toggle() {
            self.extras().is_tally.insert(first, true);
        } else if actions.len() > 1 {
            (self.extras().group_ends).insert(first, first + actions.len() - 1);
            if !self.group_actions.contains(&actions) {
                self.group_actions.push(actions);
            }
        }
        first
    }

    fn add_write(&mut self, set: usize, command: &Command<'a>) {
        let (write, number) = (command.write, self.ops.len() + 1);
        if !write.origin.is_the_users() || write.despite_suspension {
            self.extras().is_privileged.insert(number, true);
        }
        if command.mode != Mode::Plain {
            self.search_keys.push(write.search_key());
            let key = self.search_keys.len();
            self.extras().search_key.insert(number, key);
        }
        if let Some(StoredEdge { position, active }) = command.stored {
            let digits = active.iter().map(|&on| if on { '1' } else { '0' });
            self.extras().stored_position.insert(number, *position);
            self.extras().stored_active.insert(number, digits.collect());
        }
        let op = match write.op {
            _ if command.mode == Mode::ReadOnly => OP_READ,
            Op::Off => OP_OFF,
            Op::On => OP_ON,
            Op::Add { once_per, request } => {
                if once_per > 0 {
                    self.extras().once_per.insert(number, once_per);
                }
                if let Some(request) = request.filter(|request| request.lasts > 0) {
                    self.extras().request_key.insert(number, request.key());
                    self.extras().request_lasts.insert(number, request.lasts);
                }
                OP_ADD
            }
            Op::Raise(total) => {
                self.extras().total.insert(number, total);
                OP_RAISE
            }
            Op::Forget => OP_FORGET,
            Op::Reset => OP_RESET,
        };
        self.ops.push(op);
        self.sets.push(set);
        self.users.push(write.user_text());
    }
}
