//! Views and group switches. Only the product has them, so they are held against its plain likes.
//!
//! Each is made from the seeded stream of likes: the same items and users, in the same order.

mod columns;
mod model;

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use like_testkit::Servers;

use crate::load::{Edge, Request, Traffic};
use crate::stock::Stock;
use crate::system::{self, Deployment};
pub use columns::Columns;
pub use model::Model;

/// About as many edges as a run of plain likes makes in a second.
const VOTES_A_SECOND: u64 = 50_000;
const MOST_VOTES: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Interaction {
    Views,
    /// With a user, and `once_per`.
    Viewers,
    Switches,
}

impl Interaction {
    /// The actions that it writes. Each has the column `<action>_count`.
    pub fn actions(self) -> &'static [&'static str] {
        match self {
            Self::Views | Self::Viewers => &["view"],
            Self::Switches => &VOTES,
        }
    }

    fn kinds(self) -> String {
        let settings = match self {
            Self::Views => "type = 'tally'",
            Self::Viewers => "type = 'tally'\nonce_per = '2h'",
            Self::Switches => "group = 'vote'",
        };
        let action = |action| {
            format!(
                "[kinds.post.actions.{action}]\n{settings}\n\
                 column = {{ table = '$APP.posts', key = 'id', count = '{action}_count' }}\n"
            )
        };
        self.actions().iter().map(action).collect()
    }
}

const VOTES: [&str; 2] = ["like", "dislike"];

/// Which of [`VOTES`] an edge is after this many switches. Half of the users begin with each.
fn vote_after(edge: Edge, switches: usize) -> usize {
    (edge.user as usize + switches) % 2
}

/// One run of an interaction.
pub struct Plan {
    pub interaction: Interaction,
    seed: u64,
    /// The edges that exist before the run.
    votes: Vec<Edge>,
}

impl Plan {
    pub fn new(interaction: Interaction, duration: Duration, seed: u64) -> Self {
        let votes = match interaction {
            Interaction::Switches => (VOTES_A_SECOND * duration.as_secs()).min(MOST_VOTES),
            _ => 0,
        };
        let mut seen = HashSet::new();
        let distinct = Traffic::LIKES.edges(seed).filter(|edge| seen.insert(*edge));
        Self {
            interaction,
            seed,
            votes: distinct.take(votes as usize).collect(),
        }
    }

    /// Returns with new processes and an empty Redis, so that each item's first write loads it, as
    /// in a run of plain likes.
    pub async fn deploy(&self, servers: &Servers) -> Result<Deployment> {
        let table = Columns::table(self.interaction);
        let mut product = Deployment::product_of(servers, &self.interaction.kinds(), &table).await;
        if !self.votes.is_empty() {
            let votes = (self.votes.iter()).map(|edge| (*edge, VOTES[vote_after(*edge, 0)]));
            system::write_through_api(&product.site.api(0), votes).await;
            product.start_cold(servers).await?;
            product.site.sql("VACUUM ANALYZE").await;
        }
        product.tidy(Stock::EMPTY).await;
        Ok(product)
    }

    pub fn requests(&self) -> Box<dyn Iterator<Item = Request> + Send> {
        if self.interaction != Interaction::Switches {
            let named = self.interaction == Interaction::Viewers;
            let edges = Traffic::LIKES.edges(self.seed);
            return Box::new(edges.map(move |edge| Request::View { edge, named }));
        }
        // A run that gets through all the votes switches them back, and so on.
        let votes = self.votes.clone();
        Box::new((0..).map(move |n: usize| {
            let edge = votes[n % votes.len()];
            Request::Vote {
                edge,
                action: VOTES[vote_after(edge, n / votes.len() + 1)],
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn every_switch_moves_a_user_to_the_other_action() {
        let plan = Plan::new(Interaction::Switches, Duration::from_secs(1), 1);
        let first = |edge: &Edge| (*edge, VOTES[vote_after(*edge, 0)]);
        let mut votes: HashMap<_, _> = plan.votes.iter().map(first).collect();
        for request in plan.requests().take(votes.len() * 3) {
            let Request::Vote { edge, action } = request else {
                panic!("{request:?} is no vote");
            };
            assert_ne!(votes.insert(edge, action).unwrap(), action);
        }
    }
}
