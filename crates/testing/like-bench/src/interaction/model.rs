//! What an interaction's counts must be, worked out from the generator's own history.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::columns::Rows;
use super::{Interaction, Plan, vote_after};
use crate::load::{Edge, Exchange, History, ITEMS, Request, Sample};

/// When some changes were sent, and when they were acknowledged. Each list is sorted.
#[derive(Clone, Default)]
struct Changes {
    sent: Vec<Instant>,
    acknowledged: Vec<Instant>,
}

impl Changes {
    fn add(&mut self, sent: Instant, acknowledged: Instant) {
        self.sent.push(sent);
        self.acknowledged.push(acknowledged);
    }

    /// How many of them an exchange must see, and how many it may.
    fn seen_by(&self, exchange: &Exchange) -> (i64, i64) {
        let certain = self.acknowledged.partition_point(|at| *at < exchange.sent);
        let possible = self.sent.partition_point(|at| *at <= exchange.answered);
        (certain as i64, possible as i64)
    }
}

/// One action's count on one item.
#[derive(Clone, Default)]
struct Count {
    first: i64,
    up: Changes,
    down: Changes,
}

impl Count {
    fn last(&self) -> i64 {
        self.first + self.up.sent.len() as i64 - self.down.sent.len() as i64
    }

    fn seen_by(&self, exchange: &Exchange) -> RangeInclusive<i64> {
        let (up, down) = (self.up.seen_by(exchange), self.down.seen_by(exchange));
        self.first + up.0 - down.1..=self.first + up.1 - down.0
    }
}

/// The writes to one edge.
struct Writes {
    number: usize,
    first_sent: Instant,
    first_acknowledged: Instant,
}

pub struct Model {
    interaction: Interaction,
    /// By item, and then by action.
    counts: Vec<[Count; 2]>,
    edges: HashMap<Edge, Writes>,
}

impl Model {
    /// The state before the run.
    pub fn new(plan: &Plan) -> Self {
        let mut counts = vec![<[Count; 2]>::default(); ITEMS as usize + 1];
        for edge in &plan.votes {
            counts[edge.item as usize][vote_after(*edge, 0)].first += 1;
        }
        Self {
            interaction: plan.interaction,
            counts,
            edges: HashMap::new(),
        }
    }

    /// Takes in the run's writes, all of which were acknowledged.
    pub fn note(&mut self, history: &History) {
        for exchange in &history.exchanges {
            let Some(edge) = exchange.edge else { continue };
            let Exchange { sent, answered, .. } = *exchange;
            let writes = self.edges.entry(edge).or_insert(Writes {
                number: 0,
                first_sent: sent,
                first_acknowledged: answered,
            });
            writes.number += 1;
            writes.first_sent = writes.first_sent.min(sent);
            let counts = &mut self.counts[edge.item as usize];
            match self.interaction {
                Interaction::Views => counts[0].up.add(sent, answered),
                Interaction::Viewers => {}
                Interaction::Switches => {
                    let vote = vote_after(edge, writes.number);
                    counts[vote].up.add(sent, answered);
                    counts[1 - vote].down.add(sent, answered);
                }
            }
        }
        if self.interaction == Interaction::Viewers {
            for (edge, writes) in &self.edges {
                let views = &mut self.counts[edge.item as usize][0].up;
                views.add(writes.first_sent, writes.first_acknowledged);
            }
        }
        for count in self.counts.iter_mut().flatten() {
            for changes in [&mut count.up, &mut count.down] {
                changes.sent.sort_unstable();
                changes.acknowledged.sort_unstable();
            }
        }
    }

    /// How often the counts of one action changed, by its place among the interaction's.
    pub fn changes(&self, action: usize) -> usize {
        let counts = self.counts.iter().map(|counts| &counts[action]);
        counts
            .map(|one| one.up.sent.len() + one.down.sent.len())
            .sum()
    }

    pub fn check_rows(&self, rows: &Rows) -> Result<()> {
        for (item, found) in rows {
            let counts = self.counts[*item as usize].iter().map(Count::last);
            for ((found, wanted), action) in
                found.iter().zip(counts).zip(self.interaction.actions())
            {
                ensure!(
                    *found == wanted,
                    "the {action} column of item {item} is {found}, not {wanted}"
                );
            }
        }
        Ok(())
    }

    pub fn check_replies(&self, history: &History) -> Result<()> {
        history.check_samples(|sample| self.check_reply(sample))
    }

    fn check_reply(&self, sample: &Sample) -> Result<()> {
        let reply: Value = serde_json::from_slice(&sample.body)?;
        let (edge, action) = match sample.request {
            Request::View { edge, .. } => (edge, 0),
            Request::Vote { edge, action } => {
                ensure!(reply["active"] == true, "the vote is not active");
                let place = super::VOTES.iter().position(|vote| *vote == action);
                (edge, place.context("it is no vote")?)
            }
            _ => bail!("it is no part of this workload"),
        };
        let writes = &self.edges[&edge];
        if self.interaction != Interaction::Viewers || writes.number == 1 {
            ensure!(reply["changed"] == true, "it changed nothing");
        } else if writes.first_acknowledged < sample.exchange.sent {
            ensure!(reply["changed"] == false, "a second view was counted");
        }
        let allowed = self.counts[edge.item as usize][action].seen_by(&sample.exchange);
        ensure!(
            (reply["count"].as_i64()).is_some_and(|count| allowed.contains(&count)),
            "the count is not in {allowed:?}"
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use serde_json::json;

    use super::*;

    /// Its user begins with a like.
    const EDGE: Edge = Edge { item: 1, user: 8 };

    /// The model after two writes to [`EDGE`] in turn, and whether the second may get this reply.
    fn after_two(interaction: Interaction, changed: bool, count: i64) -> (Model, bool) {
        let plan = Plan {
            interaction,
            seed: 0,
            votes: Vec::from_iter((interaction == Interaction::Switches).then_some(EDGE)),
        };
        let mut history = History::starting_now(1);
        for (sent, action, changed, count) in [(0, "dislike", true, 1), (2, "like", changed, count)]
        {
            let exchange = Exchange {
                edge: Some(EDGE),
                sent: history.started + Duration::from_millis(sent),
                answered: history.started + Duration::from_millis(sent + 1),
                refused: false,
            };
            let request = match interaction {
                Interaction::Switches => Request::Vote { edge: EDGE, action },
                _ => Request::View {
                    edge: EDGE,
                    named: true,
                },
            };
            let reply = json!({"active": true, "changed": changed, "count": count});
            history.note(exchange, request, reply.to_string().as_bytes());
        }
        let mut model = Model::new(&plan);
        model.note(&history);
        let allowed = model.check_replies(&history).is_ok();
        (model, allowed)
    }

    #[test]
    fn a_wrong_reply_or_row_fails_each_interaction() {
        for (interaction, changed, row) in [
            (Interaction::Views, true, vec![2]),
            (Interaction::Viewers, false, vec![1]),
            (Interaction::Switches, true, vec![1, 0]),
        ] {
            let (model, allowed) = after_two(interaction, changed, row[0]);
            assert!(allowed);
            assert!(!after_two(interaction, !changed, row[0]).1);
            assert!(!after_two(interaction, changed, row[0] + 1).1);
            assert!(!after_two(interaction, changed, row[0] - 2).1);
            assert!(model.check_rows(&vec![(1, row.clone())]).is_ok());
            assert!(model.check_rows(&vec![(2, row)]).is_err());
        }
        let (switched_back, _) = after_two(Interaction::Switches, true, 1);
        assert!(switched_back.check_rows(&vec![(1, vec![1, 1])]).is_err());
    }
}
