//! What the generator asks: seeded streams of likes and feed pages.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Distribution, weighted::WeightedAliasIndex};

use super::{Edge, Request};
use crate::stock::Stock;

/// Items and users are numbered from 1.
pub const ITEMS: u32 = 100_000;
pub const USERS: u32 = 5_000_000;
pub const PAGE: usize = 20;

/// The item that is `rank`th in popularity. Popular items are scattered, as in a real table, so
/// that they do not share a page of it. Past [`ITEMS`] lies a tail that only some reads reach.
pub fn item_of_rank(rank: u32) -> u32 {
    match rank {
        ..=ITEMS => (rank - 1) * 7919 % ITEMS + 1,
        _ => rank,
    }
}

/// Seeded choices of items and users. Items follow Zipf's law with exponent 1; users are uniform.
pub struct Draws {
    /// The highest user.
    pub users: u32,
    stock: Stock,
    first_rank: u32,
    /// A table of the weights is several times cheaper to draw from than the formula.
    popularity: WeightedAliasIndex<f64>,
    rng: SmallRng,
}

fn popularity(weights: impl Iterator<Item = f64>) -> WeightedAliasIndex<f64> {
    WeightedAliasIndex::new(weights.collect()).expect("ranks are in order")
}

impl Draws {
    pub fn new((first, last): (u32, u32), stock: Stock, seed: u64) -> Self {
        Self {
            users: USERS,
            stock,
            first_rank: first,
            popularity: popularity((1..=last - first + 1).map(|rank| 1.0 / f64::from(rank))),
            rng: SmallRng::seed_from_u64(seed),
        }
    }

    /// Draws all items equally often instead.
    pub fn uniform(self) -> Self {
        Self {
            first_rank: 1,
            popularity: popularity((1..=ITEMS).map(|_| 1.0)),
            ..self
        }
    }

    fn rank(&mut self) -> u32 {
        self.popularity.sample(&mut self.rng) as u32 + self.first_rank
    }

    pub fn item(&mut self) -> u32 {
        item_of_rank(self.rank())
    }

    pub fn user(&mut self) -> u32 {
        self.rng.random_range(1..=self.users)
    }

    pub fn edge(&mut self) -> Edge {
        Edge {
            user: self.user(),
            item: self.item(),
        }
    }

    /// An edge to read. A uniform user has liked next to nothing, which would leave `active`
    /// unchecked, so up to half are edges of the stock.
    pub fn read(&mut self) -> Edge {
        let rank = self.rank();
        let (item, likers) = (item_of_rank(rank), self.stock.count(rank));
        let liker = (likers > 0 && self.rng.random())
            .then(|| Stock::liker(item, self.rng.random_range(0..likers)))
            .filter(|liker| *liker <= self.users);
        let user = liker.unwrap_or_else(|| self.user());
        Edge { item, user }
    }

    /// This many different items, and the user who reads them.
    pub fn items(&mut self, number: usize) -> (Vec<u32>, u32) {
        let Edge { item, user } = self.read();
        let mut items = Vec::with_capacity(number);
        items.push(item);
        while items.len() < number {
            let item = self.item();
            if !items.contains(&item) {
                items.push(item);
            }
        }
        (items, user)
    }

    /// Feed pages in this share, and otherwise likes.
    pub fn mix(mut self, pages: f64) -> impl Iterator<Item = Request> + Send {
        std::iter::repeat_with(move || {
            if !self.rng.random_bool(pages) {
                return Request::Like(self.edge());
            }
            let (items, user) = self.items(PAGE);
            Request::Page { items, user }
        })
    }
}

/// A mix of likes and feed pages.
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
        Draws::new(self.ranks, stock, seed).mix(self.pages)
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
