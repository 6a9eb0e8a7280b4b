//! Holds each route's reply against the model.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::Model;
use crate::load::{Edge, Exchange, Request, Sample};

impl Model {
    pub(super) fn check_reply(&self, sample: &Sample) -> Result<()> {
        if let Request::RemarkLike(_) = sample.request {
            ensure!(sample.body.is_empty(), "it has a body");
            return Ok(());
        }
        let reply: Value = serde_json::from_slice(&sample.body)?;
        let seen = Seen(self, &sample.exchange);
        match &sample.request {
            Request::Like(edge) | Request::LikeAt { edge, .. } | Request::Unlike(edge) => {
                seen.toggle(*edge, &reply)
            }
            // A view that counts once for each user is a like by another name.
            Request::View { edge, .. } => seen.write(*edge, &reply),
            Request::Batch(edges) => one_for_each(edges, &reply["results"])?
                .try_for_each(|(edge, result)| seen.toggle(edge, result)),
            Request::State(edge) => {
                seen.count(edge.item, &reply["count"])?;
                seen.state(*edge, &reply["active"])
            }
            Request::Page { items, user } | Request::Lookup { items, user } => {
                for (item, entry) in one_for_each(items, &reply["items"])? {
                    let id = self.ids.spell(item);
                    ensure!(entry["id"] == id.as_str(), "item {id} is out of place");
                    seen.count(item, &entry["counts"]["like"])?;
                    seen.state(Edge { item, user: *user }, &entry["active"]["like"])?;
                }
                Ok(())
            }
            Request::RemarkState(edge) => seen.state(*edge, &reply["liked"]),
            Request::RemarkList { items, user } => {
                let mut liked = reply.as_array().context("it is no list")?.iter().peekable();
                for &item in items {
                    let is_listed = liked.next_if(|id| **id == item).is_some();
                    seen.state(Edge { item, user: *user }, &is_listed.into())?;
                }
                ensure!(liked.next().is_none(), "it has other items");
                Ok(())
            }
            _ => bail!("it is no part of this workload"),
        }
    }
}

fn one_for_each<'a, T: Copy>(
    asked: &'a [T],
    answers: &'a Value,
) -> Result<impl Iterator<Item = (T, &'a Value)>> {
    let answers = answers.as_array().context("it has no list")?;
    ensure!(answers.len() == asked.len(), "its list has another length");
    Ok(asked.iter().copied().zip(answers))
}

/// The model during one exchange.
struct Seen<'a>(&'a Model, &'a Exchange);

impl Seen<'_> {
    fn count(&self, item: u32, count: &Value) -> Result<()> {
        let allowed = self.0.count(item, self.1.sent, self.1.answered);
        ensure!(
            count.as_i64().is_some_and(|count| allowed.contains(&count)),
            "the count of item {item} is not in {allowed:?}"
        );
        Ok(())
    }

    fn state(&self, edge: Edge, active: &Value) -> Result<()> {
        let allowed = |active| self.0.may_see(edge, active, self.1);
        let is_right = active.as_bool().is_some_and(allowed);
        ensure!(is_right, "the state of item {} is wrong", edge.item);
        Ok(())
    }

    fn toggle(&self, edge: Edge, reply: &Value) -> Result<()> {
        ensure!(reply["active"] == self.0.liking, "the write does not stand");
        self.write(edge, reply)
    }

    fn write(&self, edge: Edge, reply: &Value) -> Result<()> {
        let Self(model, exchange) = self;
        if !model.may_see(edge, !model.liking, exchange) {
            ensure!(
                reply["changed"] == false,
                "a second write changed something"
            );
        } else if (model.changes.get(&edge)).is_some_and(|tries| tries.count == 1) {
            ensure!(reply["changed"] == true, "a first write changed nothing");
        }
        self.count(edge.item, &reply["count"])
    }
}
