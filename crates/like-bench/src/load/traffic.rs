//! What the generator asks: seeded streams of likes and feed pages.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, weighted::WeightedAliasIndex};

use crate::stock::Stock;

/// Items and users are numbered from 1.
pub const ITEMS: u32 = 100_000;
pub const USERS: u32 = 5_000_000;
pub const PAGE: usize = 20;

/// The item that is `rank`th in popularity. Popular items are scattered, as in a real table, so
/// that they do not share a page of it.
pub fn item_of_rank(rank: u32) -> u32 {
    (rank - 1) * 7919 % ITEMS + 1
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub item: u32,
    pub user: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Request {
    Like(Edge),
    Page {
        items: Vec<u32>,
        user: u32,
    },
    /// The edge's user is sent only if it is `named`.
    View {
        edge: Edge,
        named: bool,
    },
    Vote {
        edge: Edge,
        action: &'static str,
    },
}

impl Request {
    pub fn edge(&self) -> Option<Edge> {
        match self {
            Self::Like(edge) | Self::View { edge, .. } | Self::Vote { edge, .. } => Some(*edge),
            Self::Page { .. } => None,
        }
    }

    pub(super) fn write_method_and_path(&self, out: &mut Vec<u8>) {
        let mut put = |text: &str, number: u32| {
            out.extend_from_slice(text.as_bytes());
            out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
        };
        match self {
            Self::Like(edge) => {
                put("PUT /v1/items/post/", edge.item);
                put("/like/", edge.user);
            }
            Self::Page { items, user } => {
                put("GET /v1/items/post?user=", *user);
                for (index, item) in items.iter().enumerate() {
                    put(if index == 0 { "&ids=" } else { "," }, *item);
                }
            }
            Self::View { edge, .. } => {
                put("POST /v1/items/post/", edge.item);
                out.extend_from_slice(b"/view");
            }
            Self::Vote { edge, action } => {
                put("PUT /v1/items/post/", edge.item);
                let mut user = itoa::Buffer::new();
                out.extend(
                    ["/", action, "/", user.format(edge.user)]
                        .iter()
                        .flat_map(|part| part.bytes()),
                );
            }
        }
    }

    /// The headers that a body needs, the empty line, and the body.
    pub(super) fn write_body(&self, out: &mut Vec<u8>) {
        let mut put = |text: &str| out.extend_from_slice(text.as_bytes());
        match self {
            Self::View { edge, named: true } => {
                let mut user = itoa::Buffer::new();
                let body = ["{\"user\":", user.format(edge.user), "}"];
                put("content-type: application/json\r\ncontent-length: ");
                put(itoa::Buffer::new().format(body.map(str::len).iter().sum::<usize>()));
                put("\r\n\r\n");
                body.into_iter().for_each(put);
            }
            Self::View { .. } => put("content-length: 0\r\n\r\n"),
            _ => put("\r\n"),
        }
    }
}

/// A mix of requests. Items follow Zipf's law with exponent 1; users are uniform.
#[derive(Clone, Copy)]
pub struct Traffic {
    /// The ranks in use, first and last.
    pub ranks: (u32, u32),
    /// The share of requests that are feed pages. The rest are likes.
    pub pages: f64,
}

impl Traffic {
    pub const LIKES: Self = Self {
        ranks: (1, ITEMS),
        pages: 0.0,
    };

    /// The edges of its likes.
    pub fn edges(self, seed: u64) -> impl Iterator<Item = Edge> + Send {
        (self.requests(Stock::EMPTY, seed)).filter_map(|request| request.edge())
    }

    pub fn requests(self, stock: Stock, seed: u64) -> impl Iterator<Item = Request> + Send {
        let (first, last) = self.ranks;
        assert!(self.pages == 0.0 || (first..=last).count() >= PAGE);
        // A table of the weights is several times cheaper to draw from than the formula.
        let weights = (1..=last - first + 1).map(|rank| 1.0 / f64::from(rank));
        let zipf = WeightedAliasIndex::new(weights.collect()).expect("ranks are in order");
        let mut rng = SmallRng::seed_from_u64(seed);
        std::iter::repeat_with(move || {
            let mut user = rng.random_range(1..=USERS);
            let rank = zipf.sample(&mut rng) as u32 + first;
            let item = item_of_rank(rank);
            if !rng.random_bool(self.pages) {
                return Request::Like(Edge { item, user });
            }
            // A uniform user has liked next to nothing, which would leave `active` unchecked.
            if stock.count(rank) > 0 && rng.random() {
                user = Stock::liker(item, rng.random_range(0..stock.count(rank)));
            }
            let mut items = Vec::with_capacity(PAGE);
            items.push(item);
            while items.len() < PAGE {
                let item = item_of_rank(zipf.sample(&mut rng) as u32 + first);
                if !items.contains(&item) {
                    items.push(item);
                }
            }
            Request::Page { items, user }
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn every_item_has_one_rank() {
        let items: HashSet<u32> = (1..=ITEMS).map(item_of_rank).collect();
        assert_eq!(items, (1..=ITEMS).collect());
    }

    #[test]
    fn the_most_popular_item_gets_a_twelfth_of_the_likes() {
        let likes = Traffic::LIKES.requests(Stock::EMPTY, 1).take(24_000);
        let top = likes.filter(|like| like.edge().unwrap().item == item_of_rank(1));
        assert!((1_850..2_150).contains(&top.count()));
    }
}
