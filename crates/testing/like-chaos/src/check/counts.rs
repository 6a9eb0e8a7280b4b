//! Each count in a reply lies between the edges that were certainly on and those possibly on.

use std::collections::VecDeque;

use super::{Broken, Violation};
use crate::history::{History, Op, Outcome, Time};

/// The spans in which an edge may have had one value, in order.
struct Spans(VecDeque<(Time, Time)>);

impl Spans {
    /// A value may hold from the start of a write that can set it, until the first reply that
    /// shows the other value to a request which began after that write had surely landed.
    fn of(history: &History, ops: &[&Op], value: bool) -> Self {
        let denies = |op: &&&Op| op.outcome.shown().is_some_and(|(on, _)| on != value);
        let mut denials: Vec<_> = ops
            .iter()
            .filter(denies)
            .map(|op| (op.start, op.end))
            .collect();
        for next in (1..denials.len()).rev() {
            denials[next - 1].1 = denials[next - 1].1.min(denials[next].1);
        }
        let denied_after = |landed: Time| {
            let first = denials.partition_point(|(start, _)| *start <= landed);
            denials.get(first).map_or(Time::MAX, |(_, end)| *end)
        };

        let setting = |op: &&Op| match op.outcome {
            Outcome::Wrote {
                on, changed: true, ..
            } if on == value => Some((op.start, op.end)),
            Outcome::Unsure { on } => {
                let round = history.round(op.end);
                // To undo a write is to set the other value.
                (on == value || round.fails_redis()).then_some((op.start, round.calm))
            }
            _ => None,
        };
        let at_first = (!value).then_some((0, 0));
        let mut spans = VecDeque::<(Time, Time)>::new();
        for (from, landed) in at_first.into_iter().chain(ops.iter().filter_map(setting)) {
            let until = denied_after(landed);
            match spans.back_mut() {
                Some(last) if last.1 >= from => last.1 = last.1.max(until),
                _ => spans.push_back((from, until)),
            }
        }
        Self(spans)
    }

    /// Operations must be asked about in the order of their start.
    fn meet(&mut self, op: &Op) -> bool {
        while self
            .0
            .pop_front_if(|(_, until)| *until < op.start)
            .is_some()
        {}
        self.0.front().is_some_and(|(from, _)| *from <= op.end)
    }
}

/// The first count of an item that is out of bounds. `edges` are its `ops`, for each user.
pub fn check(history: &History, ops: &[Op], edges: &[Vec<&Op>]) -> Option<Violation> {
    let spans = |ops: &Vec<&Op>| {
        (
            ops[0].edge,
            [false, true].map(|value| Spans::of(history, ops, value)),
        )
    };
    let mut edges: Vec<_> = edges.iter().map(spans).collect();
    ops.iter().find_map(|op| {
        // The reply itself settles its own edge.
        let (own, count) = op.outcome.shown()?;
        let (mut least, mut most) = (i32::from(own), i32::from(own));
        for (_, [off, on]) in edges.iter_mut().filter(|(edge, _)| *edge != op.edge) {
            least += i32::from(!off.meet(op));
            most += i32::from(on.meet(op));
        }
        (!(least..=most).contains(&count)).then(|| Violation {
            user: None,
            ..Violation::of(
                Broken::Count,
                op,
                &format!("the count was from {least} to {most}"),
            )
        })
    })
}
