//! All that was seen of stories.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Range,
};

use like_wire::{JobType, Written};

use crate::history::{Census, Time, USERS, seconds};

pub const STORIES: u8 = 24;
pub const CAP: usize = 3;
/// The users whom jobs suspend, restore and erase. They only vote.
pub const SUBJECTS: Range<u8> = USERS..USERS + 4;
pub const EVERYONE: Range<u8> = 0..SUBJECTS.end;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    /// A group.
    Up,
    Down,
    /// A group whose writes have their own times. They only turn on: what a late undo leaves of the
    /// group's other action depends on the order of arrival.
    Yes,
    No,
    /// A toggle whose writes have their own times.
    Pin,
    /// A toggle with a cap.
    Save,
    /// Tallies: once for each user, once for each key, and every time.
    View,
    Share,
    Open,
}

impl Action {
    pub const ALL: [Self; 9] = {
        use Action::*;
        [Up, Down, Yes, No, Pin, Save, View, Share, Open]
    };

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|one| one.to_string() == name)
    }

    pub fn is_tally(self) -> bool {
        self >= Self::View
    }

    pub fn toggles() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|one| !one.is_tally())
    }

    pub fn rival(self) -> Option<Self> {
        match self {
            Self::Up => Some(Self::Down),
            Self::Down => Some(Self::Up),
            Self::Yes => Some(Self::No),
            Self::No => Some(Self::Yes),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edge {
    pub story: u8,
    pub action: Action,
    pub user: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// An addition to a tally is always `active`.
    Done(Written),
    /// 503 or no answer. It may land until its round's calm, or never.
    Unsure,
    /// 409.
    Barred,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Write {
    Toggle {
        action: Action,
        user: u8,
        on: bool,
        /// In microseconds since 1970.
        at: Option<i64>,
    },
    Add {
        action: Action,
        /// The viewer or the key, which counts once however often it comes.
        once: Option<u32>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deed {
    Write(Write, Answer),
    /// One entry of a feed page, by action.
    Look {
        user: u8,
        on: [bool; Action::ALL.len()],
        counts: [i64; Action::ALL.len()],
    },
}

#[derive(Clone, Copy, Debug)]
pub struct Op {
    pub start: Time,
    pub end: Time,
    /// The like-api that was asked, or `None` for a look at the ledger.
    pub instance: Option<u8>,
    pub story: u8,
    pub deed: Deed,
}

#[derive(Clone, Copy, Debug)]
pub struct Job {
    pub job_type: JobType,
    pub user: u8,
    pub start: Time,
    /// When it was seen to be done.
    pub done: Time,
    /// A request for it got 503 or no answer, so a second one may run until the calm.
    pub unsure: bool,
}

/// An entry of a `.changed` event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Change {
    pub story: u8,
    pub version: i64,
    pub action: Action,
    /// `None` for a tally.
    pub user: Option<u8>,
    pub on: bool,
    pub count: i64,
}

/// One action's count on one story, in each place that shows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Places {
    /// A tally's `edges` are its count in the ledger.
    pub census: Census,
    pub feed: i64,
    /// In the rankings of all time and of the last day.
    pub ranked: [i64; 2],
}

/// What a calm showed.
#[derive(Clone, Debug, Default)]
pub struct Calm {
    /// The ledger's.
    pub edges: BTreeSet<Edge>,
    pub counts: BTreeMap<(u8, Action), Places>,
    /// By user, without zeros.
    pub totals: BTreeMap<(u8, Action), i64>,
    /// The last version that the ledger had of each story's partition.
    pub positions: Vec<i64>,
}

#[derive(Clone, Debug, Default)]
pub struct Stories {
    pub ops: Vec<Op>,
    /// In order, for each user.
    pub jobs: Vec<Job>,
    pub changes: BTreeSet<Change>,
}

impl Op {
    /// The user whose toggles it writes or shows.
    pub fn user(&self) -> Option<u8> {
        match self.deed {
            Deed::Write(Write::Toggle { user, .. }, _) | Deed::Look { user, .. } => Some(user),
            Deed::Write(Write::Add { .. }, _) => None,
        }
    }

    /// The action's count, if the reply gave it.
    pub fn count(&self, of: Action) -> Option<i64> {
        match self.deed {
            Deed::Look { counts, .. } => Some(counts[of as usize]),
            Deed::Write(write, Answer::Done(reply)) if write.action() == of => Some(reply.count),
            Deed::Write(..) => None,
        }
    }
}

impl Write {
    pub fn action(self) -> Action {
        let (Self::Toggle { action, .. } | Self::Add { action, .. }) = self;
        action
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (start, end, story) = (seconds(self.start), seconds(self.end), self.story);
        let source = crate::history::source(self.instance);
        write!(f, "{start:.4} to {end:.4} s, {source}, story {story}: ")?;
        match self.deed {
            Deed::Write(write, answer) => write!(f, "{write:?}, {answer:?}"),
            Deed::Look { user, on, counts } => {
                let on = Action::toggles().filter(|action| on[*action as usize]);
                write!(f, "user {user} has {:?} of {counts:?}", Vec::from_iter(on))
            }
        }
    }
}
