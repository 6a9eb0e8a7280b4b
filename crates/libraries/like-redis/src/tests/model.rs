//! A model of one partition, in plain collections.
//!
//! It always knows every item's true members. It has no tombstones and no count of missing members,
//! so it checks that those mechanisms give the true answer.

use std::collections::{BTreeMap, BTreeSet};

use like_core::{Entry, Item, Op, Origin, Version, Write};
use like_events::Id;

use crate::{Attempt, Command, Held, Mode, Outcome, Reading, WriteStatus};

#[derive(Clone, Debug, Default)]
pub struct ItemState {
    pub count: i64,
    /// A toggle's users, or the keys that a tally remembers.
    pub members: BTreeSet<String>,
}

pub type Items = BTreeMap<Item, ItemState>;

/// What the model knows about an item that is not cold.
#[derive(Default)]
pub struct Loaded {
    /// The members that only the ledger has.
    pub unloaded: BTreeSet<String>,
    pub written: Version,
}

#[derive(Default)]
pub struct Model {
    pub items: Items,
    pub loaded: BTreeMap<Item, Loaded>,
    /// The items that have ever had a count, if the partition has an item filter.
    pub item_filter: Option<BTreeSet<Item>>,
    pub suspended: BTreeSet<String>,
    pub erased: BTreeSet<String>,
    pub outbox: Vec<Entry>,
    /// The item and user of every write that was sent, with the head after its batch.
    sent: Vec<(Version, Id, Option<Id>)>,
}

/// What holds for the length of one batch.
struct Batch {
    partial: BTreeSet<Item>,
    /// The edges whose writes must wait for the ledger, by the first item of their group.
    waiting: BTreeSet<(Item, String)>,
    head: Version,
    since: Version,
    evicted: Version,
}

/// The items of a write's group, or its own item alone.
pub fn group_of(command: &Command<'_>) -> Vec<Item> {
    let Item { action, id } = &command.write.item;
    let actions = match command.rivals {
        [] => std::slice::from_ref(action),
        rivals => rivals,
    };
    let item = |action| Item {
        action,
        id: id.clone(),
    };
    actions.iter().cloned().map(item).collect()
}

fn done(write_status: WriteStatus, active: bool, count: i64) -> Attempt {
    Attempt::Done(Outcome {
        write_status,
        active,
        count,
    })
}

impl Model {
    pub fn head(&self) -> Version {
        super::START + self.outbox.len() as i64
    }

    pub fn outbox_after(&self, version: Version) -> &[Entry] {
        &self.outbox[(version - super::START) as usize..]
    }

    fn is_cold(&self, item: &Item) -> bool {
        let filter = self.item_filter.as_ref();
        !self.loaded.contains_key(item) && filter.is_none_or(|filter| filter.contains(item))
    }

    pub fn is_partial(&self, item: &Item) -> bool {
        (self.loaded.get(item)).is_some_and(|loaded| !loaded.unloaded.is_empty())
    }

    /// Applies a batch, and checks each of Redis's answers.
    pub fn check_writes(
        &mut self,
        commands: &[Command<'_>],
        answers: &[Attempt],
        since: Version,
        evicted: Version,
    ) {
        let items = self.items.keys().filter(|item| self.is_partial(item));
        let mut batch = Batch {
            partial: items.cloned().collect(),
            waiting: BTreeSet::new(),
            head: self.head(),
            since,
            evicted,
        };
        assert_eq!(answers.len(), commands.len());
        for (command, &answer) in commands.iter().zip(answers) {
            let expected = self.write(command, &mut batch, answer == Attempt::Conflict);
            assert_eq!(answer, expected, "{command:?}");
        }
        for Command { write, .. } in commands {
            (self.sent).push((self.head(), write.item.id.clone(), write.user.clone()));
        }
        if let Some(filter) = &mut self.item_filter {
            let counted = self.items.iter().filter(|(_, state)| state.count > 0);
            filter.extend(counted.map(|(item, _)| item.clone()));
        }
    }

    fn write(&mut self, command: &Command<'_>, batch: &mut Batch, saw_conflict: bool) -> Attempt {
        let (write, group) = (command.write, group_of(command));
        let (user, state) = (write.user_text(), self.items[&write.item].clone());
        let is_cold = group.iter().any(|item| self.is_cold(item));
        if write.origin.is_the_users() {
            let is_user = write.item.action.kind() == "user";
            if self.erased.contains(user) {
                return done(WriteStatus::UserBlocked, false, 0);
            } else if is_user && self.erased.contains(write.item.id.as_str()) {
                return done(WriteStatus::ItemErased, false, 0);
            } else if self.suspended.contains(user) && !write.despite_suspension {
                let count = if is_cold { 0 } else { state.count };
                return done(WriteStatus::UserBlocked, false, count);
            }
        }
        if is_cold || !self.load_user(command, batch) {
            return Attempt::Cold;
        }
        if command.mode != Mode::Plain && self.conflicts(command, batch, saw_conflict) {
            return Attempt::Conflict;
        }
        if command.mode == Mode::ReadOnly {
            let active = state.members.contains(user);
            return done(WriteStatus::Superseded, active, state.count);
        }
        if write.op == Op::On && write.origin.is_the_users() {
            for rival in group.iter().filter(|item| **item != write.item) {
                self.displace(rival, write);
            }
        }
        let Entry { changed, count, .. } = self.apply(write);
        match changed {
            true => done(WriteStatus::Changed, write.is_active(), count),
            false => done(WriteStatus::Unchanged, write.is_active(), count),
        }
    }

    /// Returns false if the write is to a partial set and must wait for the ledger.
    fn load_user(&mut self, command: &Command<'_>, batch: &mut Batch) -> bool {
        let (group, user) = (group_of(command), command.write.user_text());
        if !group.iter().any(|item| batch.partial.contains(item)) {
            return true;
        }
        let edge = (group[0].clone(), user.to_owned());
        let is_fresh = command.stored.is_some_and(|s| s.position >= batch.evicted);
        if !is_fresh || batch.waiting.contains(&edge) {
            batch.waiting.insert(edge);
            return false;
        }
        for item in &group {
            if let Some(loaded) = self.loaded.get_mut(item) {
                loaded.unloaded.remove(user);
            }
        }
        true
    }

    /// Redis must report a conflict if the edge was written since the decision. It may also report
    /// one if a batch since then merely named the same item id and user.
    fn conflicts(&self, command: &Command<'_>, batch: &Batch, saw_conflict: bool) -> bool {
        let (write, group) = (command.write, group_of(command));
        let recent = &self.outbox_after(batch.since)[..(batch.head - batch.since) as usize];
        let must = (recent.iter())
            .any(|entry| entry.write.user == write.user && group.contains(&entry.write.item));
        let may = self.sent.iter().any(|(head, id, user)| {
            *head > batch.since && *id == write.item.id && *user == write.user
        });
        must || (may && saw_conflict)
    }

    fn displace(&mut self, rival: &Item, by: &Write) {
        if self.items[rival].members.contains(by.user_text()) {
            let mut off = Write::new(rival.clone(), by.user.clone(), Op::Off);
            off.origin = match by.origin {
                Origin::Import => Origin::Import,
                _ => Origin::Group,
            };
            self.apply(&off);
        }
    }

    fn apply(&mut self, write: &Write) -> Entry {
        let state = self.items.get_mut(&write.item).unwrap();
        let (before, user) = (state.count, write.user_text().to_owned());
        match write.op {
            Op::On => state.count += i64::from(state.members.insert(user)),
            Op::Off => state.count -= i64::from(state.members.remove(&user)),
            Op::Add { once_per, request } => {
                let is_repeat = request.is_some_and(|request| !state.members.insert(request.key()));
                let counts = !is_repeat && (once_per == 0 || state.members.insert(user));
                state.count += i64::from(counts);
            }
            Op::Raise(total) => state.count = total.max(before),
            Op::Forget => state.members.retain(|key| *key != user),
            Op::Reset => *state = ItemState::default(),
        }
        let entry = Entry {
            write: Write {
                despite_suspension: false,
                ..write.clone()
            },
            changed: state.count != before,
            count: state.count,
            at: 0,
        };
        self.outbox.push(entry.clone());
        let head = self.head();
        self.loaded.entry(write.item.clone()).or_default().written = head;
        entry
    }

    /// Installs a cold item with these members, or adds them to a partial set.
    pub fn load(&mut self, item: &Item, members: &[String]) {
        let loaded = self.loaded.entry(item.clone()).or_insert_with(|| Loaded {
            unloaded: self.items[item].members.clone(),
            written: 0,
        });
        loaded.unloaded.retain(|user| !members.contains(user));
    }

    /// The answers that a read may give.
    pub fn readings(&self, item: &Item, user: Option<&Id>) -> Vec<Held> {
        let ItemState { count, members } = &self.items[item];
        let user = user.map(Id::as_str).filter(|_| !super::is_tally(item));
        let (count, active) = (*count, user.is_some_and(|user| members.contains(user)));
        let all = Held::All(Reading { count, active });
        match user {
            _ if self.is_cold(item) => vec![Held::Nothing],
            Some(user) if self.is_partial(item) => {
                match (active, self.loaded[item].unloaded.contains(user)) {
                    (true, true) => vec![Held::Count(count)],
                    (true, false) => vec![all],
                    // Redis knows that the user is absent only while it has their tombstone.
                    (false, _) => vec![Held::Count(count), all],
                }
            }
            _ => vec![all],
        }
    }
}
