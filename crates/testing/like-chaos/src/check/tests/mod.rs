//! Each kind of fault is planted in a history, and the checker has to name it.

mod search;
mod stalls;

use super::{Broken::*, *};
use crate::{
    fault::{Fault, Part},
    history::{Census, Edge, Outcome, Round},
};

const SECOND: Time = 1_000_000_000;
const PAUSE: Fault = Fault::Pause(Part::Redis);
const ON: bool = true;
const OFF: bool = false;

fn changed(on: bool, count: i32) -> Outcome {
    Outcome::Wrote {
        on,
        changed: true,
        count,
    }
}

fn unchanged(on: bool, count: i32) -> Outcome {
    Outcome::Wrote {
        on,
        changed: false,
        count,
    }
}

fn unsure(on: bool) -> Outcome {
    Outcome::Unsure { on }
}

fn read(on: bool, count: i32) -> Outcome {
    Outcome::Read { on, count }
}

/// The fault strikes at 10 s and the calm is at 100 s. An operation is its start and end in
/// seconds, its user and its outcome. Every acknowledged change gets its event.
fn history(fault: Fault, ops: &[(Time, Time, u8, Outcome)]) -> History {
    let mut history = History::default();
    for (version, &(start, end, user, outcome)) in (1..).zip(ops) {
        let (start, end, edge) = (start * SECOND, end * SECOND, Edge { item: 0, user });
        history.ops.push(Op {
            start,
            end,
            edge,
            instance: Some(0),
            outcome,
        });
        if let Outcome::Wrote {
            on,
            changed: true,
            count,
        } = outcome
        {
            history.changes.push(Change {
                partition: 0,
                version,
                edge,
                on,
                count,
                at: start,
            });
        }
    }
    let round = |fault, struck, calm| Round {
        fault,
        struck,
        repaired: 2 * struck,
        calm,
        ..Round::default()
    };
    history.rounds = vec![
        round(Some(fault), 10 * SECOND, 100 * SECOND),
        round(None, 101 * SECOND, Time::MAX),
    ];
    history
}

/// One user's operations, one after another, from this second on.
fn in_turn(fault: Fault, from: Time, outcomes: &[Outcome]) -> History {
    let op = |(start, outcome): (Time, &Outcome)| (start, start + 1, 0, *outcome);
    history(
        fault,
        &(from..)
            .step_by(2)
            .zip(outcomes)
            .map(op)
            .collect::<Vec<_>>(),
    )
}

fn broken(mut history: History) -> Vec<Broken> {
    let found = check(&mut history, Some(Duration::from_secs(5)));
    found.iter().map(|violation| violation.broken).collect()
}

#[test]
fn a_lost_a_doubled_and_an_invented_write_are_found() {
    let sound = [
        changed(ON, 1),
        unchanged(ON, 1),
        read(ON, 1),
        changed(OFF, 0),
    ];
    assert_eq!(broken(in_turn(Fault::FlushAll, 11, &sound)), []);
    for planted in [
        &[changed(ON, 1), read(OFF, 0)][..],
        &[changed(ON, 1), changed(ON, 1)],
        &[changed(ON, 1), changed(OFF, 0), read(ON, 1)],
        &[unchanged(ON, 1)],
        &[read(ON, 1)],
    ] {
        assert_eq!(
            broken(in_turn(Fault::FlushAll, 11, planted)),
            [Linearizability],
            "{planted:?}"
        );
    }
}

#[test]
fn of_two_racing_likes_exactly_one_changes_the_edge() {
    let race = |first, second| broken(history(PAUSE, &[(1, 4, 0, first), (2, 3, 0, second)]));
    assert_eq!(race(unchanged(ON, 1), changed(ON, 1)), []);
    assert_eq!(race(changed(ON, 1), changed(ON, 1)), [Linearizability]);
    assert_eq!(race(unchanged(ON, 1), unchanged(ON, 1)), [Linearizability]);
}

#[test]
fn an_unsure_write_lands_late_or_never_but_only_once_and_not_after_the_calm() {
    let late = [unsure(ON), read(OFF, 0), read(ON, 1)];
    assert_eq!(broken(in_turn(PAUSE, 11, &late)), []);
    assert_eq!(broken(in_turn(PAUSE, 11, &late[..2])), []);
    assert_eq!(broken(in_turn(PAUSE, 97, &late)), []);
    assert_eq!(broken(in_turn(PAUSE, 99, &late)), [Linearizability]);
    let twice = [unsure(ON), changed(OFF, 0), read(ON, 1)];
    assert_eq!(broken(in_turn(PAUSE, 11, &twice)), [Linearizability]);
}

#[test]
fn only_a_failure_of_redis_undoes_a_write_and_only_an_unsure_one() {
    let undone = [unsure(ON), read(ON, 1), read(OFF, 0)];
    assert_eq!(broken(in_turn(Fault::Failover, 11, &undone)), []);
    assert_eq!(broken(in_turn(PAUSE, 11, &undone)), [Linearizability]);
    for before_or_after_the_failure in [1, 99] {
        assert_eq!(
            broken(in_turn(
                Fault::Failover,
                before_or_after_the_failure,
                &undone
            )),
            [Linearizability]
        );
    }
    for lost in [
        [changed(ON, 1), unsure(ON), read(OFF, 0)],
        [unsure(ON), unchanged(ON, 1), read(OFF, 0)],
    ] {
        assert_eq!(
            broken(in_turn(Fault::Failover, 11, &lost)),
            [Linearizability]
        );
    }
}

#[test]
fn a_count_outside_the_edges_certainly_and_possibly_on_is_found() {
    for (count, expected) in [
        (0, &[Count][..]),
        (1, &[]),
        (2, &[]),
        (3, &[]),
        (4, &[Count]),
    ] {
        let ops = [
            (1, 2, 1, changed(ON, 1)),
            (1, 2, 4, unchanged(OFF, 1)),
            (3, 4, 2, unsure(ON)),
            (5, 8, 3, changed(ON, 2)),
            (6, 7, 0, read(OFF, count)),
        ];
        assert_eq!(broken(history(PAUSE, &ops)), expected, "{count}");
    }
    let stale = [
        (1, 2, 1, changed(ON, 1)),
        (3, 4, 1, changed(OFF, 0)),
        (5, 6, 0, read(OFF, 1)),
    ];
    assert_eq!(broken(history(PAUSE, &stale)), [Count]);
}

#[test]
fn a_ledger_a_column_or_a_count_event_that_differs_in_a_calm_is_found() {
    let sound = Census {
        edges: 2,
        ledger: 2,
        version: 7,
        column: 2,
        event: 2,
    };
    let calms = |fault, first, second| {
        let mut history = history(fault, &[]);
        (history.rounds[0].census, history.rounds[1].census) = (vec![first], vec![second]);
        broken(history)
    };
    assert_eq!(calms(PAUSE, sound, sound), []);
    let unsent = Census { event: 1, ..sound };
    for planted in [
        Census { ledger: 1, ..sound },
        Census { column: 1, ..sound },
        unsent,
    ] {
        assert_eq!(calms(PAUSE, sound, planted), [Agreement]);
    }
    assert_eq!(calms(Fault::BrokerWiped, unsent, unsent), []);
    assert_eq!(
        calms(
            Fault::BrokerWiped,
            unsent,
            Census {
                version: 8,
                ..unsent
            }
        ),
        [Agreement]
    );
}

#[test]
fn a_missing_a_wrong_and_an_extra_event_and_a_reused_version_are_found() {
    let planted = |fault, plant: fn(&mut Vec<Change>)| {
        let mut history = in_turn(fault, 1, &[changed(ON, 1), changed(OFF, 0), changed(ON, 1)]);
        plant(&mut history.changes);
        broken(history)
    };
    assert_eq!(planted(PAUSE, |events| events.push(events[0])), []);
    assert_eq!(planted(Fault::BrokerWiped, Vec::clear), []);
    assert_eq!(planted(PAUSE, |events| events.truncate(2)), [MissingEvent]);
    assert_eq!(
        planted(PAUSE, |events| events[2] = events[0]),
        [MissingEvent]
    );
    assert_eq!(planted(PAUSE, |events| events[1].count = 5), [MissingEvent]);
    assert_eq!(
        planted(PAUSE, |events| events.push(Change {
            version: 9,
            ..events[0]
        })),
        [ExtraEvent]
    );
    assert_eq!(
        planted(PAUSE, |events| events[0].edge.user = 1),
        [ExtraEvent, MissingEvent]
    );
    assert_eq!(
        planted(PAUSE, |events| events[1].version = 1),
        [ReusedVersion]
    );
    assert_eq!(
        planted(PAUSE, |events| (events[1].partition, events[1].version) =
            (1, 1)),
        []
    );
}

#[test]
fn a_slow_request_is_found_unless_its_own_instance_was_paused() {
    let slow = |start, paused| {
        let mut history = history(PAUSE, &[(start, start + 6, 0, Outcome::Unread)]);
        history.rounds[0].paused = paused;
        broken(history)
    };
    assert_eq!(slow(11, Some(0)), []);
    assert_eq!(slow(11, Some(1)), [SlowRequest]);
    assert_eq!(slow(30, Some(0)), [SlowRequest]);
}

#[test]
fn a_reply_outside_the_contract_is_a_violation() {
    let mut history = history(PAUSE, &[]);
    history.surprises.push((1, "500".into()));
    assert_eq!(broken(history), [Contract]);
}
