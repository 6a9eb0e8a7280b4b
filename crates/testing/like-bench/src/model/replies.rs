//! Checks each route's reply against the model.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::Model;
use crate::input::{Edge, Route};
use crate::load::{Exchange, History, Sample};

impl Model {
    /// Checks a load's sampled replies. Every load that ran beside it must have been recorded.
    pub fn check_replies(&self, history: &History) -> Result<()> {
        for sample in &history.samples {
            let (request, body) = (&sample.request, String::from_utf8_lossy(&sample.body));
            let is_right = self.is_right(sample).unwrap_or(false);
            ensure!(is_right, "wrong reply to {request:?}: {body}");
        }
        Ok(())
    }

    fn is_right(&self, sample: &Sample) -> Result<bool> {
        use Route::*;
        let (route, edges) = (sample.request.route, &sample.request.edges);
        let (during, edge) = (&sample.exchange, edges[0]);
        let reply: Value = match route {
            RemarkLike => return Ok(sample.body.is_empty()),
            Health => return Ok(sample.body == b"ok\n"),
            _ => serde_json::from_slice(&sample.body)?,
        };
        let has_count = |edge: Edge, count: &Value| {
            let allowed = self.count(edge.item, during.sent, during.answered);
            let votes = self.votes[edge.item as usize];
            let likes = |count| {
                if route == Dislike {
                    votes - count
                } else {
                    count
                }
            };
            (count.as_i64()).is_some_and(|count| allowed.contains(&likes(count)))
        };
        let has_state = |edge: Edge, active: &Value| {
            (active.as_bool()).is_some_and(|active| self.may_see(edge, active, during))
        };
        let is_written = |edge: Edge, reply: &Value| {
            let changed = self.must_change(edge, route.writes() == Some(true), during);
            (matches!(route, View | ViewOnce) || reply["active"] == (route != Unlike))
                && changed.is_none_or(|changed| reply["changed"] == changed)
                && has_count(edge, &reply["count"])
        };
        let is_listed = |edge: Edge, entry: &Value| {
            entry["id"] == self.ids.spell(edge.item).to_string()
                && has_count(edge, &entry["counts"]["like"])
                && has_state(edge, &entry["active"]["like"])
        };
        let one_for_each = |list: &Value, check: &dyn Fn(Edge, &Value) -> bool| {
            let list = list.as_array().filter(|list| list.len() == edges.len());
            list.is_some_and(|list| edges.iter().zip(list).all(|(edge, one)| check(*edge, one)))
        };
        let is_erasure = || reply["type"] == "erase_items" && reply["changed"] == 0;
        Ok(match route {
            Batch => one_for_each(&reply["results"], &is_written),
            Page | Lookup => one_for_each(&reply["items"], &is_listed),
            State => has_count(edge, &reply["count"]) && has_state(edge, &reply["active"]),
            RemarkState => has_state(edge, &reply["liked"]),
            RemarkList => {
                let mut liked = reply.as_array().context("no list")?.iter().peekable();
                let mut is_next = |item: u32| liked.next_if(|id| **id == item).is_some();
                let agrees = |edge: &Edge| self.may_see(*edge, is_next(edge.item), during);
                edges.iter().all(agrees) && liked.next().is_none()
            }
            Likers | UserLikes | Totals | Ranking | DayRanking => {
                self.lists.is_right(route, edge, &reply)
            }
            EraseItem => is_erasure() && reply["state"] == "running",
            Job => {
                let is_same = reply["id"].as_str() == sample.request.parameter.as_deref();
                is_same && is_erasure() && reply["state"] == "done"
            }
            Status => {
                let is_at_rest = reply["settled"] == true && reply["accepted"] == reply["applied"];
                is_at_rest && reply["healthy"] == true
            }
            _ => is_written(edge, &reply),
        })
    }

    /// Whether a write must say that it changed the edge. Of racing writes, any one may.
    fn must_change(&self, edge: Edge, active: bool, during: &Exchange) -> Option<bool> {
        if !self.may_see(edge, !active, during) {
            return Some(false);
        }
        (self.changes.get(&edge)?.tries == 1).then_some(true)
    }
}
