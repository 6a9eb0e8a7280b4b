//! Each kind of fault is planted in a history of stories, and the checker has to name it.

mod calms;

use like_wire::{JobType, Written};

use super::*;
use crate::{
    check::Broken::*,
    fault::Fault,
    history::{
        Census, Round, Time,
        stories::{Action::*, Answer, Calm, Change, Edge, Job, Places, Write},
    },
};

const USER: u8 = 8;

fn done(active: bool, changed: bool, count: i64) -> Answer {
    Answer::Done(Written {
        active,
        changed,
        count,
    })
}

fn toggle(action: Action, on: bool, at: Option<i64>, answer: Answer) -> Deed {
    Deed::Write(
        Write::Toggle {
            action,
            user: USER,
            on,
            at,
        },
        answer,
    )
}

/// A write that makes its change.
fn set(action: Action, on: bool) -> Deed {
    toggle(action, on, None, done(on, true, on.into()))
}

fn add(action: Action, once: Option<u32>, answer: Answer) -> Deed {
    Deed::Write(Write::Add { action, once }, answer)
}

/// The user has these on, and nobody else has anything. A tally is named as often as it counts.
fn look(shown: &[Action]) -> Deed {
    let counts =
        Action::ALL.map(|action| shown.iter().filter(|one| **one == action).count() as i64);
    let on = Action::ALL.map(|action| !action.is_tally() && shown.contains(&action));
    Deed::Look {
        user: USER,
        on,
        counts,
    }
}

/// Deeds on stories, one after another: the first from 10 to 11, the next from 20, and so on.
fn across(deeds: impl IntoIterator<Item = (u8, Deed)>) -> History {
    let op = |(start, (story, deed))| Op {
        start,
        end: start + 1,
        instance: Some(0),
        story,
        deed,
    };
    let mut history = History::default();
    history.stories.ops = (10..).step_by(10).zip(deeds).map(op).collect();
    history.rounds = vec![Round {
        calm: 1000,
        ..Round::default()
    }];
    history
}

fn in_turn(deeds: &[Deed]) -> History {
    across(deeds.iter().map(|deed| (0, *deed)))
}

fn broken(mut history: History) -> Vec<Broken> {
    let found = crate::check::check(&mut history, Some(Duration::from_nanos(5)));
    let mut broken: Vec<_> = found.iter().map(|violation| violation.broken).collect();
    broken.sort();
    broken.dedup();
    broken
}

fn found(deeds: &[Deed]) -> Vec<Broken> {
    broken(in_turn(deeds))
}

#[test]
fn two_actions_of_a_group_and_a_lost_switch_are_found() {
    let switched = |shown| found(&[set(Up, true), set(Down, true), look(shown)]);
    assert_eq!(switched(&[Down]), []);
    assert_eq!(switched(&[Up]), [State]);
    assert_eq!(switched(&[]), [State]);
    let unsure = toggle(Down, true, None, Answer::Unsure);
    let perhaps = |shown| found(&[set(Up, true), unsure, look(shown)]);
    assert_eq!([perhaps(&[Up]), perhaps(&[Down])], [[], []]);
    assert_eq!(perhaps(&[Up, Down]), [Group]);
    assert_eq!(found(&[set(Up, true), set(Up, true)]), [State]);
    assert_eq!(
        found(&[toggle(Up, true, None, done(true, false, 1))]),
        [State]
    );
    assert_eq!(
        found(&[toggle(Up, true, None, done(true, true, 2))]),
        [Count]
    );
}

#[test]
fn an_older_time_that_wins_is_found() {
    let first = toggle(Pin, false, Some(20), done(false, false, 0));
    let late = |at, stands: bool, shown| {
        found(&[
            first,
            toggle(Pin, true, Some(at), done(stands, stands, stands.into())),
            look(shown),
        ])
    };
    assert_eq!([late(19, false, &[]), late(21, true, &[Pin])], [[], []]);
    assert_eq!(late(19, true, &[Pin]), [LatestTime]);
    assert_eq!(late(21, false, &[]), [LatestTime]);
    let yes = toggle(Yes, true, Some(20), done(true, true, 1));
    let no = toggle(No, true, Some(19), Answer::Unsure);
    assert_eq!(found(&[yes, no, look(&[Yes])]), []);
    assert_eq!(found(&[yes, no, look(&[No])]), [LatestTime]);
}

#[test]
fn a_key_that_counts_twice_or_never_is_found() {
    for action in [Share, View] {
        let key = |answer| add(action, Some(1), answer);
        let (counted, known) = (key(done(true, true, 1)), key(done(true, false, 1)));
        let unsure = key(Answer::Unsure);
        for first in [counted, unsure] {
            assert_eq!(found(&[first, known, look(&[action])]), []);
            assert_eq!(found(&[first, known, look(&[])]), [Count]);
            assert_eq!(found(&[first, known, counted]), [Once]);
        }
        assert_eq!(found(&[unsure, counted]), []);
        assert_eq!(found(&[unsure, key(done(true, true, 2))]), [Count]);
        assert_eq!(found(&[counted, counted]), [Once]);
        assert_eq!(found(&[known, unsure]), [Once]);
    }
}

#[test]
fn a_tally_without_keys_lies_between_the_acknowledged_and_the_sent() {
    let (first, unsure) = (
        add(Open, None, done(true, true, 1)),
        add(Open, None, Answer::Unsure),
    );
    for (count, expected) in [(0, &[Count][..]), (1, &[]), (2, &[]), (3, &[Count])] {
        assert_eq!(found(&[first, unsure, look(&vec![Open; count])]), expected);
    }
    assert_eq!(found(&[first, unsure, first]), [Count]);
}

#[test]
fn a_save_may_go_only_behind_a_full_cap_of_newer_ones() {
    let gone = |writes: &[(u8, bool)], story| {
        let writes = writes.iter().map(|&(story, on)| (story, set(Save, on)));
        broken(across(writes.chain([(story, look(&[]))])))
    };
    let four = [(0, true), (1, true), (2, true), (3, true)];
    assert_eq!(gone(&four, 0), []);
    assert_eq!(gone(&four, 1), [Cap]);
    assert_eq!(gone(&four[..3], 0), [Cap]);
    assert_eq!(
        gone(&[&four[..3], &[(2, false), (3, true)]].concat(), 0),
        [Cap]
    );
    assert_eq!(gone(&[&four[..], &[(2, false)]].concat(), 0), []);
    assert_eq!(gone(&[&four[..], &[(0, true)]].concat(), 0), [Cap]);
}

/// Each job runs between two deeds, after the one that starts at its time.
fn with_jobs(jobs: &[(JobType, Time)], deeds: &[Deed]) -> Vec<Broken> {
    let mut history = in_turn(deeds);
    let job = |&(job_type, after): &(JobType, Time)| Job {
        job_type,
        user: USER,
        start: after + 3,
        done: after + 6,
        unsure: false,
    };
    history.stories.jobs = jobs.iter().map(job).collect();
    broken(history)
}

#[test]
fn a_suspension_must_hide_and_bar_and_a_restoration_must_bring_back() {
    let jobs = [(JobType::SuspendUsers, 10), (JobType::RestoreUsers, 20)];
    let around = |during, after| with_jobs(&jobs, &[set(Up, true), during, after]);
    let barred = toggle(Down, true, None, Answer::Barred);
    assert_eq!(
        [around(look(&[]), look(&[Up])), around(barred, look(&[Up]))],
        [[], []]
    );
    assert_eq!(around(look(&[Up]), look(&[Up])), [State]);
    assert_eq!(around(look(&[]), look(&[])), [State]);
    assert_eq!(around(set(Down, true), look(&[Down])), [Bar]);
    assert_eq!(around(barred, barred), [Bar]);
    let removal = toggle(Up, false, None, done(false, false, 0));
    assert_eq!(around(removal, look(&[])), []);
    assert_eq!(around(removal, look(&[Up])), [State]);
    assert_eq!(found(&[add(Open, None, Answer::Barred)]), [Bar]);
}

#[test]
fn an_erasure_must_take_what_came_before_it_and_nothing_after() {
    let erased = |after, shown| {
        with_jobs(
            &[(JobType::EraseUsers, after)],
            &[set(Up, true), look(shown)],
        )
    };
    assert_eq!([erased(10, &[]), erased(0, &[Up])], [[], []]);
    assert_eq!(erased(10, &[Up]), [State]);
    assert_eq!(erased(0, &[]), [State]);
}

#[test]
fn a_slow_request_for_a_story_is_found() {
    let mut history = in_turn(&[set(Up, true)]);
    history.stories.ops[0].end += 5;
    assert_eq!(broken(history), [SlowRequest]);
}
