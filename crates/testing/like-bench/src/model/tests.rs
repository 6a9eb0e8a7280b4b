use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::load::Request;

/// Item 1 has three likers, and user 7 is not among them.
const STOCK: Stock = Stock { items: 1, top: 3 };
const LIKE: Edge = Edge { item: 1, user: 7 };

/// Whether user 7 may read this at `read_at`, having sent a like at 10 that was answered at 20.
fn may_read(refused: bool, read_at: u64, count: i64, active: bool) -> bool {
    let mut history = History::starting_now(1);
    let start = history.started;
    let exchange = |edge, sent, answered, refused| Exchange {
        edge,
        sent: start + Duration::from_millis(sent),
        answered: start + Duration::from_millis(answered),
        refused,
    };
    let page = Request::Page {
        items: vec![1],
        user: 7,
    };
    let reply =
        json!({"items": [{"id": "1", "counts": {"like": count}, "active": {"like": active}}]});
    let read = exchange(None, read_at, read_at + 1, false);
    history.note(read, page, reply.to_string().as_bytes());
    history
        .exchanges
        .push(exchange(Some(LIKE), 10, 20, refused));
    let mut model = Model::new(STOCK);
    model.note(&[&history]);
    model.check_replies(&history).is_ok()
}

#[test]
fn a_like_shows_once_acknowledged_and_not_before_it_is_sent() {
    for (read_at, count, active, allowed) in [
        (0, 3, false, true),
        (0, 4, false, false),
        (0, 3, true, false),
        (15, 3, false, true),
        (15, 4, true, true),
        (30, 4, true, true),
        (30, 3, true, false),
        (30, 4, false, false),
        (30, 5, true, false),
    ] {
        let found = may_read(false, read_at, count, active);
        assert_eq!(found, allowed, "{count} and {active} at {read_at}");
    }
}

#[test]
fn a_refused_like_may_or_may_not_show() {
    assert!(may_read(true, 30, 3, false));
    assert!(may_read(true, 30, 4, true));
    assert!(!may_read(true, 30, 5, true));
}

#[test]
fn a_count_in_the_wrong_row_fails_the_column() {
    let mut counts = vec![0; ITEMS as usize];
    counts[0] = 3;
    assert!(Model::new(STOCK).check_column(&counts).is_ok());
    counts.swap(0, 1);
    assert!(Model::new(STOCK).check_column(&counts).is_err());
}

/// Whether the requests, sent one after another in a new round, may get these replies.
fn may_answer(model: &mut Model, liking: bool, calls: &[(Request, Value)]) -> bool {
    model.begin_round(liking);
    let mut history = History::starting_now(1);
    for (number, (request, reply)) in (0..).zip(calls) {
        let sent = history.started + Duration::from_millis(2 * number);
        let exchange = Exchange {
            edge: request.edge(),
            sent,
            answered: sent + Duration::from_millis(1),
            refused: false,
        };
        if let Request::Batch(edges) = request {
            let like = |edge: &Edge| Exchange {
                edge: Some(*edge),
                ..exchange
            };
            history.batched.extend(edges.iter().map(like));
        }
        history.note(exchange, request.clone(), reply.to_string().as_bytes());
    }
    model.note(&[&history]);
    model.check_replies(&history).is_ok()
}

fn written(active: bool, changed: bool, count: i64) -> Value {
    json!({"active": active, "changed": changed, "count": count})
}

#[test]
fn an_unlike_takes_back_a_like_of_an_earlier_round_once() {
    let allows = |first, second| {
        let mut model = Model::new(STOCK);
        let like = (Request::Like(LIKE), written(true, true, 4));
        assert!(may_answer(&mut model, true, &[like]));
        let unlikes = [first, second].map(|reply| (Request::Unlike(LIKE), reply));
        may_answer(&mut model, false, &unlikes)
    };
    let (first, second) = (|| written(false, true, 3), || written(false, false, 3));
    assert!(allows(first(), second()));
    assert!(!allows(written(true, true, 3), second()));
    assert!(!allows(first(), first()));
    assert!(!allows(first(), written(false, false, 4)));
    assert!(!allows(first(), written(false, false, 2)));
}

#[test]
fn each_route_has_its_reply_checked() {
    let user = Stock::liker(1, 0);
    let (liked, items) = (Edge { item: 1, user }, || vec![2, 1]);
    let entry = |id, count, active| json!({"id": id, "counts": {"like": count}, "active": {"like": active}});
    let (unliked, first) = (entry("2", 0, false), entry("1", 3, true));
    for (request, right, wrong) in [
        (
            Request::State(liked),
            json!({"active": true, "count": 3}),
            json!({"active": false, "count": 3}),
        ),
        (
            Request::Batch(vec![LIKE, liked]),
            json!({"results": [written(true, true, 4), written(true, false, 4)]}),
            json!({"results": [written(true, true, 4), written(true, true, 4)]}),
        ),
        (
            Request::Lookup {
                items: items(),
                user,
            },
            json!({"items": [unliked, first]}),
            json!({"items": [first, unliked]}),
        ),
        (
            Request::View {
                edge: LIKE,
                named: true,
            },
            json!({"changed": true, "count": 4}),
            json!({"changed": false, "count": 4}),
        ),
        (
            Request::RemarkState(liked),
            json!({"liked": true}),
            json!({"liked": false}),
        ),
        (
            Request::RemarkList {
                items: items(),
                user,
            },
            json!([1]),
            json!([]),
        ),
        (
            Request::RemarkList {
                items: items(),
                user,
            },
            json!([1]),
            json!([1, 3]),
        ),
    ] {
        let allows = |reply| may_answer(&mut Model::new(STOCK), true, &[(request.clone(), reply)]);
        assert!(allows(right), "{request:?}");
        assert!(!allows(wrong), "{request:?}");
    }
}
