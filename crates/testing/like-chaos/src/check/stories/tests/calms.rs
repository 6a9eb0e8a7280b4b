//! Faults in what a calm finds, and in the events that led to it.

use super::*;

/// A switch from up to down and the calm after it, with one fault planted.
fn planted(fault: Option<Fault>, plant: fn(&mut Calm, &mut Vec<Change>)) -> Vec<Broken> {
    let mut history = in_turn(&[set(Up, true), set(Down, true)]);
    let change = |(version, action, on): (_, _, bool)| Change {
        story: 0,
        version,
        action,
        user: Some(USER),
        on,
        count: on.into(),
    };
    let mut changes = [(1, Up, true), (2, Up, false), (3, Down, true)]
        .map(change)
        .to_vec();
    let census = Census {
        edges: 1,
        ledger: 1,
        version: 3,
        column: 1,
        event: 1,
    };
    let mut calm = Calm {
        edges: [Edge {
            story: 0,
            action: Down,
            user: USER,
        }]
        .into(),
        counts: [(
            (0, Down),
            Places {
                census,
                feed: 1,
                ranked: [1, 1],
            },
        )]
        .into(),
        totals: [((USER, Down), 1)].into(),
        positions: vec![9],
    };
    plant(&mut calm, &mut changes);
    history.stories.changes = changes.into_iter().collect();
    (history.rounds[0].stories, history.rounds[0].fault) = (calm, fault);
    broken(history)
}

#[test]
fn a_place_that_differs_and_a_user_past_the_cap_are_found_in_a_calm() {
    fn places(calm: &mut Calm) -> &mut Places {
        calm.counts.get_mut(&(0, Down)).unwrap()
    }
    assert_eq!(planted(None, |_, _| ()), []);
    assert_eq!(
        planted(None, |calm, _| places(calm).census.column = 0),
        [Agreement]
    );
    assert_eq!(
        planted(None, |calm, _| places(calm).census.event = 0),
        [Agreement]
    );
    assert_eq!(planted(None, |calm, _| places(calm).feed = 0), [Agreement]);
    assert_eq!(
        planted(None, |calm, _| places(calm).ranked[1] = 0),
        [Agreement]
    );
    assert_eq!(planted(None, |calm, _| calm.totals.clear()), [Agreement]);
    let past_the_cap = planted(Some(Fault::FlushAll), |calm, _| {
        calm.edges.extend((0..4).map(|story| Edge {
            story,
            action: Save,
            user: 0,
        }));
        calm.totals.insert((0, Save), 4);
    });
    assert_eq!(past_the_cap, [Cap]);
}

#[test]
fn events_that_do_not_tell_what_changed_are_found() {
    assert_eq!(planted(None, |_, events| _ = events.remove(1)), [Replay]);
    assert_eq!(planted(None, |_, events| events[1].count = 1), [Replay]);
    assert_eq!(planted(None, |_, events| events[1].version = 4), [Replay]);
    assert_eq!(
        planted(None, |_, events| events.truncate(2)),
        [MissingEvent, Replay]
    );
    let flushed = Some(Fault::FlushAll);
    assert_eq!(
        planted(flushed, |_, events| events.truncate(2)),
        [MissingEvent]
    );
    assert_eq!(
        planted(flushed, |_, events| events[1].version = 1),
        [ReusedVersion]
    );
    assert_eq!(
        planted(Some(Fault::BrokerWiped), |_, events| events.clear()),
        []
    );
}
