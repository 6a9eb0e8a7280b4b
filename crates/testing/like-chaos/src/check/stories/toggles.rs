//! Each state and count of a toggle in a reply was possible, and suspended users are refused.

use std::collections::BTreeSet;

use like_wire::JobType;

use super::{
    Broken, Violation,
    spans::{Spans, over},
    violation,
};
use crate::history::{
    History, Time,
    stories::{Action, Answer, Deed, EVERYONE, Edge, Op, Write},
};

/// When jobs had a hold on one user. Each list is in order.
#[derive(Default)]
struct Holds {
    surely_suspended: Vec<(Time, Time)>,
    maybe_suspended: Vec<(Time, Time)>,
    maybe_erasing: Vec<(Time, Time)>,
}

impl Holds {
    fn of(history: &History, user: u8) -> Self {
        let mut holds = Self::default();
        let mut jobs = history.stories.jobs.iter().filter(|job| job.user == user);
        while let Some(job) = jobs.next() {
            if job.job_type == JobType::EraseUsers {
                holds.maybe_erasing.push((job.start, over(history, job)));
            } else if job.job_type == JobType::SuspendUsers {
                let restore = jobs
                    .clone()
                    .find(|job| job.job_type == JobType::RestoreUsers);
                let (start, done) =
                    restore.map_or((Time::MAX, Time::MAX), |job| (job.start, job.done));
                holds.surely_suspended.push((job.done, start));
                holds.maybe_suspended.push((job.start, done));
            }
        }
        holds
    }

    fn is_suspended(&self, op: &Op) -> bool {
        first_met(&self.surely_suspended, op)
            .is_some_and(|(from, until)| from < op.start && op.end < until)
    }

    fn may_be_suspended(&self, op: &Op) -> bool {
        first_met(&self.maybe_suspended, op).is_some()
    }

    fn may_be_barred(&self, op: &Op) -> bool {
        self.may_be_suspended(op) || first_met(&self.maybe_erasing, op).is_some()
    }
}

fn first_met(spans: &[(Time, Time)], op: &Op) -> Option<(Time, Time)> {
    let first = spans.partition_point(|(_, until)| *until < op.start);
    spans
        .get(first)
        .copied()
        .filter(|(from, _)| *from <= op.end)
}

struct Judge {
    spans: Spans,
    /// By user.
    holds: Vec<Holds>,
}

/// The first violation of each sort, for each action of each story.
pub fn check(history: &History) -> Vec<Violation> {
    let holds: Vec<_> = EVERYONE.map(|user| Holds::of(history, user)).collect();
    let spans = Spans::of(history, |user, op| {
        holds[usize::from(user)].may_be_suspended(op)
    });
    let judge = Judge { spans, holds };
    let (mut found, mut seen) = (Vec::new(), BTreeSet::new());
    for op in &history.stories.ops {
        for action in Action::ALL {
            if let Some((broken, detail)) = judge.fault(op, action)
                && seen.insert((op.story, action, broken))
            {
                found.push(violation(history, broken, op, action, &detail));
            }
        }
    }
    found
}

impl Judge {
    fn allows(&self, edge: Edge, on: bool, op: &Op) -> bool {
        let holds = &self.holds[usize::from(edge.user)];
        match on {
            true => self.spans.allow(edge, on, op) && !holds.is_suspended(op),
            false => self.spans.allow(edge, on, op) || holds.may_be_suspended(op),
        }
    }

    fn fault(&self, op: &Op, action: Action) -> Option<(Broken, String)> {
        let holds = op.user().map(|user| &self.holds[usize::from(user)]);
        let (user, found, now) = match op.deed {
            Deed::Write(write, _) if write.action() != action => return None,
            Deed::Write(_, Answer::Barred) => {
                let is_due = holds.is_some_and(|holds| holds.may_be_barred(op));
                return (!is_due).then(|| (Broken::Bar, "no job bars this user".into()));
            }
            Deed::Write(Write::Toggle { user, .. }, Answer::Done(reply)) => {
                // A key may still remove an edge that is kept aside.
                if holds?.is_suspended(op) && (reply.active || reply.changed) {
                    return Some((Broken::Bar, "the user is suspended".into()));
                }
                (user, reply.active != reply.changed, reply.active)
            }
            Deed::Look { user, on, .. } if !action.is_tally() => {
                let own = on[action as usize];
                if own && (action.rival()).is_some_and(|rival| rival > action && on[rival as usize])
                {
                    return Some((Broken::Group, "two actions of a group are on".into()));
                }
                (user, own, own)
            }
            _ => return None,
        };
        let edge = |user| Edge {
            story: op.story,
            action,
            user,
        };
        if !self.allows(edge(user), found, op) {
            let (broken, state) = match action {
                Action::Yes | Action::No | Action::Pin => {
                    (Broken::LatestTime, "by the writes' times")
                }
                Action::Save if !found => (Broken::Cap, "within the cap"),
                _ => (Broken::State, "after the writes and jobs before"),
            };
            return Some((broken, format!("it cannot have been {found} {state}")));
        }
        let (mut least, mut most) = (i64::from(now), i64::from(now));
        for other in EVERYONE.filter(|other| *other != user) {
            least += i64::from(!self.allows(edge(other), false, op));
            most += i64::from(self.allows(edge(other), true, op));
        }
        (!(least..=most).contains(&op.count(action)?)).then(|| {
            (
                Broken::Count,
                format!("the count was from {least} to {most}"),
            )
        })
    }
}
