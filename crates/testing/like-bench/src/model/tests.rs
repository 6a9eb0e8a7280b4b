use std::time::Duration;

use serde_json::{Value, json};

use super::*;
use crate::input::Request;
use crate::input::Route::{self, *};

/// Item 1 has three likers. The user of `NEW` is not among them, and that of `OLD` is.
const NEW: Edge = Edge { item: 1, user: 7 };
const OLD: Edge = Edge { item: 1, user: 51 };

fn stocked() -> Model {
    Model::new(Stock { items: 1, top: 3 }, ITEMS, Ids::Int)
}

/// Whether requests may get these replies. Each is sent at its time in milliseconds and answered
/// 10 later. A null reply is a refusal.
fn allows(model: &mut Model, calls: &[(u64, Route, &[Edge], Value)]) -> bool {
    let mut history = History::new(1);
    for (at, route, edges, reply) in calls {
        let [sent, answered] = [*at, at + 10].map(|at| history.started + Duration::from_millis(at));
        let (request, body) = (Request::new(*route, *edges), reply.to_string());
        let exchange = Exchange::new(&request, sent, answered, reply.is_null());
        history.record(&request, exchange, body.as_bytes()).unwrap();
    }
    model.record(&history);
    let allowed = model.check_replies(&history).is_ok();
    model.commit();
    allowed
}

fn written(active: bool, changed: bool, count: i64) -> Value {
    json!({"active": active, "changed": changed, "count": count})
}

fn entry(id: &str, count: i64, active: bool) -> Value {
    json!({"id": id, "counts": {"like": count}, "active": {"like": active}})
}

/// Whether a page may show this, when the user's like is sent at 20 and gets `reply` at 30.
fn may_read(reply: Value, at: u64, count: i64, active: bool) -> bool {
    let page = json!({"items": [entry("1", count, active)]});
    let calls = [(20, Like, &[NEW][..], reply), (at, Page, &[NEW], page)];
    allows(&mut stocked(), &calls)
}

#[test]
fn a_like_shows_once_acknowledged_and_not_before_it_is_sent() {
    let read = |at, count, active| may_read(written(true, true, 4), at, count, active);
    assert!(read(0, 3, false) && !read(0, 4, false) && !read(0, 3, true));
    assert!(read(25, 3, false) && read(25, 4, true));
    assert!(read(40, 4, true) && !read(40, 3, true));
    assert!(!read(40, 4, false) && !read(40, 5, true));
}

#[test]
fn a_refused_like_may_or_may_not_show() {
    let read = |count, active| may_read(Value::Null, 40, count, active);
    assert!(read(3, false) && read(4, true) && !read(5, true));
}

#[test]
fn a_user_counts_once_and_any_other_column_is_wrong() {
    let mut model = stocked();
    model.set([OLD, NEW, Edge { item: 2, user: 7 }, NEW], true);
    let is_right = |first: [i64; 3]| {
        let counts = [&first[..], &vec![0; ITEMS as usize - 3]].concat();
        model.check_column(&counts).is_ok()
    };
    assert!(is_right([4, 1, 0]));
    assert!(!is_right([1, 4, 0]) && !is_right([3, 2, 0]));
    assert!(!is_right([4, 0, 0]) && !is_right([4, 1, 1]));
}

#[test]
fn an_unlike_takes_back_a_committed_like_once() {
    let unlike_twice = |first, second| {
        let (mut model, edge) = (stocked(), &[NEW][..]);
        assert!(allows(
            &mut model,
            &[(0, Like, edge, written(true, true, 4))]
        ));
        let unlikes = [(0, Unlike, edge, first), (20, Unlike, edge, second)];
        allows(&mut model, &unlikes)
    };
    let (first, second) = (|| written(false, true, 3), || written(false, false, 3));
    assert!(unlike_twice(first(), second()));
    assert!(!unlike_twice(written(true, true, 3), second()));
    assert!(!unlike_twice(first(), first()));
    assert!(!unlike_twice(first(), written(false, false, 4)));
    assert!(!unlike_twice(first(), written(false, false, 2)));
}

#[test]
fn a_wrong_reply_fails_each_interaction() {
    let other = Edge { item: 1, user: 8 };
    // Item 1 has three likes and two dislikes, one of them by the user of `NEW`.
    for (first, route, edge, changed, count) in [
        (View, View, other, true, 5),
        (ViewOnce, ViewOnce, NEW, false, 4),
        (Like, Dislike, OLD, true, 2),
    ] {
        let second_may_get = |changed, count| {
            let mut model = stocked();
            model.votes[1] = 5;
            let first = (0, first, &[NEW][..], written(true, true, 4));
            let second = (20, route, &[edge][..], written(true, changed, count));
            allows(&mut model, &[first, second])
        };
        assert!(second_may_get(changed, count) && !second_may_get(!changed, count));
        assert!(!second_may_get(changed, count + 1) && !second_may_get(changed, count - 2));
    }
}

#[track_caller]
fn assert_checked(route: Route, edges: &[Edge], right: Value, wrong: Value) {
    for (reply, is_right) in [(right, true), (wrong, false)] {
        let mut model = stocked();
        let likes = [("1", "8"), ("2", "7"), ("1", "7")];
        model.lists = Lists::new(likes.map(|(item, user)| (item.into(), user.into())).into());
        assert_eq!(allows(&mut model, &[(0, route, edges, reply)]), is_right);
    }
}

#[test]
fn each_route_has_its_reply_checked() {
    let state = |active| json!({"active": active, "liked": active, "count": 3});
    assert_checked(State, &[OLD], state(true), state(false));
    assert_checked(RemarkState, &[OLD], state(true), state(false));
    let batch = |changed| json!({"results": [written(true, true, 4), written(true, changed, 4)]});
    assert_checked(Batch, &[NEW, OLD], batch(false), batch(true));
    let view = |changed| json!({"changed": changed, "count": 4});
    assert_checked(ViewOnce, &[NEW], view(true), view(false));
    let page = [Edge { item: 2, ..OLD }, OLD];
    let one = entry("1", 3, true);
    let two = entry("2", 0, false);
    let (right, swapped) = (json!({"items": [two, one]}), json!({"items": [one, two]}));
    assert_checked(Lookup, &page, right, swapped);
    assert_checked(RemarkList, &page, json!([1]), json!([]));
    assert_checked(RemarkList, &page, json!([1]), json!([1, 3]));
}

#[test]
fn a_wrong_list_total_or_ranking_fails() {
    let likers = |a, b| json!({"entries": [{"user": a, "at": ""}, {"user": b, "at": ""}]});
    assert_checked(Likers, &[NEW], likers("8", "7"), likers("7", "8"));
    let whole = json!({"entries": [{"item": "2", "at": ""}, {"item": "1", "at": ""}]});
    let short = json!({"entries": [{"item": "2", "at": ""}]});
    assert_checked(UserLikes, &[NEW], whole, short);
    let total = |total| json!({"counts": {"post": {"like": total}}});
    assert_checked(Totals, &[NEW], total(2), total(3));
    let top = |a, b| json!({"entries": [{"item": a, "count": 2}, {"item": b, "count": 1}]});
    assert_checked(Ranking, &[NEW], top("1", "2"), top("2", "1"));
}
