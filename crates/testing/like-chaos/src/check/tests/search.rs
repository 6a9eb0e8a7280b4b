//! The search for an order of one edge's operations, held against trying them all.

use rand::{Rng, SeedableRng, rngs::StdRng};

use super::*;

/// The definition itself: tries every order.
fn has_an_order(rest: &[Op], on: bool, undoable: bool, round: &Round) -> bool {
    let answered = rest.iter().filter(|op| op.outcome.shown().is_some());
    let Some(deadline) = answered.map(|op| op.end).min() else {
        return true;
    };
    let goes_next = |(number, op): (usize, &Op)| {
        let (on, undoable) = match op.outcome {
            _ if op.start > deadline => return false,
            Outcome::Read { on: shown, .. } if shown == on => (on, undoable),
            Outcome::Wrote {
                on: new, changed, ..
            } if changed == (new != on) => (new, false),
            Outcome::Unsure { on: new } if new != on => (new, round.fails_redis()),
            _ => return false,
        };
        has_an_order(
            &[&rest[..number], &rest[number + 1..]].concat(),
            on,
            undoable,
            round,
        )
    };
    rest.iter().enumerate().any(goes_next)
        || (undoable && round.struck <= deadline && has_an_order(rest, !on, false, round))
}

#[test]
fn the_search_agrees_with_trying_every_order() {
    let mut random = StdRng::seed_from_u64(1);
    let mut verdicts = [0; 2];
    for _ in 0..30_000 {
        let fault = if random.random() {
            PAUSE
        } else {
            Fault::FlushAll
        };
        let op = |_| {
            let (start, on) = (random.random_range(1..20), random.random());
            let outcomes = [changed(on, 0), unchanged(on, 0), unsure(on), read(on, 0)];
            (
                start,
                start + random.random_range(0..9),
                0,
                outcomes[random.random_range(0..4)],
            )
        };
        let history = history(fault, &(0..8).map(op).collect::<Vec<_>>());
        let expected = has_an_order(&history.ops, OFF, false, &history.rounds[0]);
        let mut ops: Vec<_> = history.ops.iter().collect();
        ops.sort_unstable_by_key(|op| op.start);
        let mut found = crate::check::edge::check(&history, &ops).into_iter();
        let found = found.any(|violation| violation.broken == Linearizability);
        assert_eq!(found, !expected, "{fault}: {:#?}", history.ops);
        verdicts[usize::from(expected)] += 1;
    }
    assert!(verdicts.iter().all(|&cases| cases > 3000), "{verdicts:?}");
}
