//! Linearizability of one edge.
//!
//! It walks through time with every state that the edge may be in, and places an operation only
//! when its reply forces that. An edge is one bit, so few choices are real:
//!
//! - What changes nothing is placed as soon as the edge has the value that it shows.
//! - Of the open writes that made the same change, the first to be answered goes first.
//! - Unsure writes of one value are alike, so they are only counted. One is spent only where no
//!   acknowledged write will do, unless Redis failed: then it may be the one that was undone.

use super::{Broken, Violation};
use crate::history::{History, Op, Outcome, Round, Time};

/// A set of open operations, each with a bit of its own.
type Bits = u128;

#[derive(Clone, Copy, Default)]
struct State {
    on: bool,
    /// An unsure write set the value, and no acknowledged one has made it safe.
    undoable: bool,
    placed: Bits,
    /// How many unsure writes have landed, off and on.
    spent: [u32; 2],
}

#[derive(Default)]
struct Search<'a> {
    states: Vec<State>,
    /// Begun and not yet answered, the first to be answered first.
    open: Vec<(Bits, &'a Op)>,
    /// The open operations, by sort and then by value.
    reads: [Bits; 2],
    repeats: [Bits; 2],
    changes: [Bits; 2],
    /// How many unsure writes have begun, off and on, and in which round.
    unsure: [u32; 2],
    unsure_in: Option<&'a Round>,
    queue: Vec<State>,
}

/// The first reply that no order explains. `ops` are sorted by their start.
pub fn check(history: &History, ops: &[&Op]) -> Option<Violation> {
    let mut search = Search {
        states: vec![State::default()],
        ..Search::default()
    };
    let unexplained = ops.iter().find_map(|op| {
        let unexplained = search.pass(op.start);
        search.begin(history, op);
        unexplained
    });
    let op = unexplained.or_else(|| search.pass(Time::MAX))?;
    Some(Violation::of(
        Broken::Linearizability,
        op,
        "no order explains this reply",
    ))
}

impl<'a> Search<'a> {
    fn begin(&mut self, history: &'a History, op: &'a Op) {
        let taken = self.open.iter().fold(0, |taken, (bit, _)| taken | bit);
        let bit = Bits::checked_shl(1, Bits::trailing_ones(taken))
            .expect("there are fewer clients than bits");
        match op.outcome {
            Outcome::Read { on, .. } => self.reads[usize::from(on)] |= bit,
            Outcome::Wrote {
                on, changed: false, ..
            } => self.repeats[usize::from(on)] |= bit,
            Outcome::Wrote { on, .. } => self.changes[usize::from(on)] |= bit,
            Outcome::Unsure { on } => {
                self.unsure[usize::from(on)] += 1;
                self.unsure_in = Some(history.round(op.end));
                return;
            }
            Outcome::Unread => return,
        }
        let place = self.open.partition_point(|(_, other)| other.end <= op.end);
        self.open.insert(place, (bit, op));
    }

    /// Takes in the replies and the calm that come before a time, up to one that cannot be placed.
    fn pass(&mut self, time: Time) -> Option<&'a Op> {
        while let Some(&(bit, op)) = self.open.first().filter(|(_, op)| op.end < time) {
            self.explore(op.end, bit);
            self.states.retain(|state| state.placed & bit != 0);
            if self.states.is_empty() {
                return Some(op);
            }
            self.open.remove(0);
            let sorts = [&mut self.reads, &mut self.repeats, &mut self.changes]
                .into_iter()
                .flatten();
            let placed = self.states.iter_mut().map(|state| &mut state.placed);
            sorts.chain(placed).for_each(|bits| *bits &= !bit);
        }
        if let Some(round) = self.unsure_in.filter(|round| round.calm < time) {
            self.explore(round.calm, 0);
            for state in &mut self.states {
                (state.undoable, state.spent) = (false, [0; 2]);
            }
            (self.unsure, self.unsure_in) = ([0; 2], None);
        }
        None
    }

    /// Adds the states that can be reached by now, and goes no further once `goal` is placed.
    fn explore(&mut self, now: Time, goal: Bits) {
        self.queue.append(&mut self.states);
        while let Some(mut state) = self.queue.pop() {
            let value = usize::from(state.on);
            state.placed |= self.reads[value];
            if !state.undoable {
                state.placed |= self.repeats[value];
            }
            let changes = self.changes[0] | self.changes[1];
            if self
                .states
                .iter()
                .any(|other| other.covers(&state, changes))
            {
                continue;
            }
            self.states.retain(|other| !state.covers(other, changes));
            self.states.push(state);
            if state.placed & goal == 0 {
                self.step(state, now);
            }
        }
    }

    /// Queues each state that is one step from this one.
    fn step(&mut self, state: State, now: Time) {
        let safe = State {
            undoable: false,
            ..state
        };
        let flipped = State {
            on: !state.on,
            ..safe
        };
        let value = usize::from(flipped.on);
        let failure = self.unsure_in.filter(|round| round.fails_redis());

        let waiting = self.changes[value] & !state.placed;
        let change = self.open.iter().find(|(bit, _)| bit & waiting != 0);
        if state.spent[value] < self.unsure[value] && (change.is_none() || failure.is_some()) {
            let mut landed = State {
                undoable: failure.is_some(),
                ..flipped
            };
            landed.spent[value] += 1;
            self.queue.push(landed);
        }
        if let Some((bit, _)) = change {
            self.queue.push(State {
                placed: state.placed | bit,
                ..flipped
            });
        }
        if state.undoable {
            if failure.is_some_and(|round| round.struck <= now) {
                self.queue.push(flipped);
            }
            // Giving up the undo lets an acknowledged write of the same value be placed.
            let repeats = self.repeats[usize::from(state.on)];
            self.queue.push(State {
                placed: state.placed | repeats,
                ..safe
            });
        }
    }
}

impl State {
    /// Whether every future of the other state is open to this one too.
    fn covers(&self, other: &Self, changes: Bits) -> bool {
        self.on == other.on
            && self.undoable >= other.undoable
            && self.placed & changes == other.placed & changes
            && other.placed & !self.placed == 0
            && self.spent[0] <= other.spent[0]
            && self.spent[1] <= other.spent[1]
    }
}
