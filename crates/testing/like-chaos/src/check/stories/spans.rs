//! When each edge of a story may have been on, and when off.
//!
//! A value may hold from the start of a write that can set it, until the end of the first
//! acknowledged write of the other value that comes later: in real time or, if the writes have their
//! own times, by those. An unsure write ends no span, so it may also be undone.

use std::collections::BTreeMap;

use like_wire::JobType;

use crate::history::{
    History, Time,
    stories::{Action, Answer, CAP, Deed, EVERYONE, Edge, Job, Op, STORIES, Write},
};

/// What one write does to one edge. To turn on an action of a group is to turn off the other.
#[derive(Clone, Copy)]
struct Setting {
    start: Time,
    /// Its place in the order of writes is somewhere in this range.
    order: (Time, Time),
    acknowledged: Option<Time>,
    /// False if its reply showed that the value came from another write.
    sets: bool,
}

#[derive(Clone, Copy)]
struct Span {
    from: Time,
    until: Time,
    /// By when its write had surely landed.
    landed: Time,
}

/// Acknowledged writes, for finding the first to end of those after some place in the order.
struct Ends(Vec<(Time, Time)>);

impl Ends {
    fn of<'a>(settings: impl Iterator<Item = &'a Setting>) -> Self {
        let end = |one: &Setting| Some((one.order.0, one.acknowledged?));
        let mut ends: Vec<_> = settings.filter_map(end).collect();
        ends.sort_unstable();
        for next in (1..ends.len()).rev() {
            ends[next - 1].1 = ends[next - 1].1.min(ends[next].1);
        }
        Self(ends)
    }

    fn after(&self, order: Time) -> Time {
        let first = self.0.partition_point(|(from, _)| *from <= order);
        self.0.get(first).map_or(Time::MAX, |(_, end)| *end)
    }
}

/// For each edge and value, spans that are in order and do not overlap.
pub struct Spans(BTreeMap<(Edge, bool), Vec<(Time, Time)>>);

impl Spans {
    pub fn of(history: &History, may_be_suspended: impl Fn(u8, &Op) -> bool) -> Self {
        let settings = settings(history, may_be_suspended);
        let of = |edge, on| settings.get(&(edge, on)).into_iter().flatten();
        let mut spans = BTreeMap::<_, Vec<Span>>::new();
        for edge in edges() {
            for on in [false, true] {
                let ends = Ends::of(of(edge, !on));
                let span = |one: &Setting| Span {
                    from: one.start,
                    until: ends.after(one.order.1),
                    landed: one.order.1,
                };
                let at_first = (!on).then(|| Span {
                    from: 0,
                    until: ends.after(0),
                    landed: 0,
                });
                let own = of(edge, on).filter(|one| one.sets).map(span);
                // A write that a later time had outranked before it began holds for no moment.
                let own = own.filter(|span| span.from <= span.until).chain(at_first);
                spans.insert((edge, on), own.collect());
            }
        }
        let mut all: BTreeMap<_, Vec<_>> = (spans.iter())
            .map(|(key, spans)| {
                (
                    *key,
                    spans.iter().map(|span| (span.from, span.until)).collect(),
                )
            })
            .collect();
        for user in EVERYONE {
            let edge = |story| Edge {
                story,
                action: Action::Save,
                user,
            };
            let saves: Vec<_> = (0..STORIES)
                .map(|story| &spans[&(edge(story), true)][..])
                .collect();
            for (story, own) in (0..).zip(&saves) {
                let again = Ends::of(of(edge(story), true).filter(|one| one.sets));
                let removal = |span: &Span| {
                    Some((pushed_out(span, story, &saves)?, again.after(span.landed)))
                };
                let off = all.entry((edge(story), false)).or_default();
                off.extend(own.iter().filter_map(removal));
            }
        }
        for spans in all.values_mut() {
            spans.sort_unstable();
            spans.dedup_by(|next, last| {
                let joins = next.0 <= last.1;
                if joins {
                    last.1 = last.1.max(next.1);
                }
                joins
            });
        }
        Self(all)
    }

    pub fn allow(&self, edge: Edge, on: bool, op: &Op) -> bool {
        let spans = &self.0[&(edge, on)];
        let first = spans.partition_point(|(_, until)| *until < op.start);
        spans.get(first).is_some_and(|(from, _)| *from <= op.end)
    }
}

fn edges() -> impl Iterator<Item = Edge> {
    let of = |story, action| {
        EVERYONE.map(move |user| Edge {
            story,
            action,
            user,
        })
    };
    (0..STORIES).flat_map(move |story| Action::toggles().flat_map(move |action| of(story, action)))
}

/// The first moment at which the user may have had a full cap of newer saves beside this one.
fn pushed_out(span: &Span, story: u8, saves: &[&[Span]]) -> Option<Time> {
    let mut newer = Vec::new();
    for (other, spans) in (0..).zip(saves).filter(|(other, _)| *other != story) {
        let is_newer = |one: &&Span| one.landed >= span.from && one.from <= span.until;
        newer.extend(
            spans
                .iter()
                .filter(is_newer)
                .map(|one| (one.from.max(span.from), one.until, other)),
        );
    }
    newer.sort_unstable();
    let mut on_until = [None; STORIES as usize];
    newer
        .into_iter()
        .find_map(|(from, until, other): (_, _, u8)| {
            on_until[usize::from(other)] = on_until[usize::from(other)].max(Some(until));
            let on = on_until.iter().filter(|until| **until >= Some(from));
            (on.count() >= CAP).then_some(from)
        })
}

fn settings(
    history: &History,
    may_be_suspended: impl Fn(u8, &Op) -> bool,
) -> BTreeMap<(Edge, bool), Vec<Setting>> {
    let mut settings = BTreeMap::<_, Vec<_>>::new();
    for op in &history.stories.ops {
        let Deed::Write(
            Write::Toggle {
                action,
                user,
                on,
                at,
            },
            answer,
        ) = op.deed
        else {
            continue;
        };
        let (landed, acknowledged, sets) = match answer {
            // A timed write that finds its own value still moves the edge's time. The removal of a
            // suspended user's edge changes no count, and still keeps it from being restored.
            Answer::Done(reply) => (
                op.end,
                Some(op.end),
                reply.changed
                    || at.is_some() && reply.active == on
                    || !on && may_be_suspended(user, op),
            ),
            Answer::Unsure => (history.round(op.end).calm, None, true),
            Answer::Barred => continue,
        };
        let order = at.map_or((op.start, landed), |at| (at as Time, at as Time));
        let rival = action.rival().filter(|_| on).map(|rival| (rival, false));
        for (action, on) in rival.into_iter().chain([(action, on)]) {
            let of_edge = settings.entry((
                Edge {
                    story: op.story,
                    action,
                    user,
                },
                on,
            ));
            of_edge.or_default().push(Setting {
                start: op.start,
                order,
                acknowledged,
                sets,
            });
        }
    }
    let jobs = history.stories.jobs.iter();
    for job in jobs.filter(|job| job.job_type == JobType::EraseUsers) {
        for edge in edges().filter(|edge| edge.user == job.user) {
            settings.entry((edge, false)).or_default().push(Setting {
                start: job.start,
                order: (job.start, over(history, job)),
                acknowledged: Some(job.done),
                sets: true,
            });
        }
    }
    settings
}

/// When a job can do no more.
pub fn over(history: &History, job: &Job) -> Time {
    match job.unsure {
        true => history.round(job.done).calm,
        false => job.done,
    }
}
