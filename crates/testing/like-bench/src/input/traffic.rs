//! Seeded streams of requests.

use std::iter::repeat_with;

use rand::{Rng, SeedableRng, rngs::SmallRng};
use rand_distr::{Distribution, weighted::WeightedAliasIndex};
use serde::Deserialize;

use super::{Edge, ITEMS, Request, Route, Stock, USERS, item_of_rank};

pub type Requests = Box<dyn Iterator<Item = Request> + Send>;

/// Only this many users' lists are read. They have about a hundred likes each.
pub const READERS: u32 = 2_000;
/// The number of items in each part of the long tail.
const TAIL: u32 = 500_000;
/// Half of the jobs that may run at once.
const JOBS: u32 = 5_000;

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Items {
    /// By Zipf's law with exponent 1.
    Zipf,
    Uniform,
    /// Each item of this part of the long tail, once. A page also has two popular items.
    Tail(u32),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Traffic {
    pub route: Route,
    /// The number of items on a page, or of likes in a batch.
    pub size: usize,
    /// The share of the requests that are single likes instead.
    pub likes: f64,
    pub items: Items,
    /// The first and the last rank in use.
    pub ranks: (u32, u32),
    /// The first and the last user in use.
    pub users: (u32, u32),
    /// Whether all likes of a batch are by one user.
    pub one_user: bool,
    /// Whether each user sends one page, so that every token has to be verified.
    pub new_users: bool,
}

/// Likes of all items by all users.
impl Default for Traffic {
    fn default() -> Self {
        Self {
            route: Route::Like,
            size: 20,
            likes: 0.0,
            items: Items::Zipf,
            ranks: (1, ITEMS),
            users: (1, USERS),
            one_user: false,
            new_users: false,
        }
    }
}

impl Traffic {
    /// Feed pages, with this share of likes among them.
    pub fn pages(likes: f64) -> Self {
        Self {
            route: Route::Page,
            likes,
            ..Self::default()
        }
    }

    /// Likes by the users from `first` to `last`.
    pub fn likes_by(first: u32, last: u32) -> Self {
        Self {
            users: (first, last),
            ..Self::default()
        }
    }

    pub fn requests(self, stock: Stock, seed: u64) -> Requests {
        let weight = |rank| match self.items {
            Items::Uniform => 1.0,
            _ => 1.0 / f64::from(rank),
        };
        let weights = (1..=self.ranks.1 - self.ranks.0 + 1).map(weight).collect();
        let mut draws = Draws {
            traffic: self,
            stock,
            popularity: WeightedAliasIndex::new(weights).expect("ranks are in order"),
            rng: SmallRng::seed_from_u64(seed),
        };
        let count = match (self.route, self.items) {
            (Route::EraseItem, _) => JOBS,
            (Route::Page, Items::Tail(_)) => TAIL / (self.size as u32 - 2),
            (_, Items::Tail(_)) => TAIL,
            _ if self.new_users => self.users.1,
            _ => u32::MAX,
        };
        let requests = (0..count).map(move |number| draws.request(number));
        if self.route == Route::Page && self.size > 100 {
            // Drawing so many different items would cost the generator too much, so pages repeat.
            return Box::new(Vec::from_iter(requests.take(500)).into_iter().cycle());
        }
        Box::new(requests)
    }
}

struct Draws {
    traffic: Traffic,
    stock: Stock,
    /// A table of the weights is several times cheaper to draw from than the formula.
    popularity: WeightedAliasIndex<f64>,
    rng: SmallRng,
}

impl Draws {
    fn request(&mut self, number: u32) -> Request {
        use Route::*;
        let Traffic { route, size, .. } = self.traffic;
        if self.rng.random_bool(self.traffic.likes) {
            return Request::new(Like, [self.edge()]);
        }
        let tail = |part: u32, place: u32| ITEMS + part * TAIL + place * 7919 % TAIL + 1;
        let edges = match (route, self.traffic.items) {
            (Page, Items::Tail(part)) => {
                let places = number * (size as u32 - 2)..;
                let fresh = places.map(|place| Stock::like(tail(part, place), 0));
                let mut page = self.page(2);
                page.extend(fresh.take(size - 2));
                let user = page[2].user;
                return Request::new(Page, page).by(user);
            }
            (_, Items::Tail(part)) => vec![Stock::like(tail(part, number), 0)],
            (Page | Lookup | RemarkList, _) => self.page(size),
            (State | RemarkState, _) => self.page(1),
            (Batch, _) => repeat_with(|| self.edge()).take(size).collect(),
            (Likers | UserLikes | Totals | Ranking | DayRanking, _) => {
                let (item, user) = (item_of_rank(self.rank()), self.user() % READERS + 1);
                vec![Edge { item, user }]
            }
            // Nobody likes these items, so no count changes.
            (EraseItem, _) => vec![Stock::like(ITEMS + number + 1, 0)],
            _ => vec![self.edge()],
        };
        let (first_user, request) = (edges[0].user, Request::new(route, edges));
        match self.traffic.one_user {
            true => request.by(first_user),
            // Every view counts, so to the model each is a like by a new user.
            false if self.traffic.new_users || route == View => request.by(number + 1),
            false => request,
        }
    }

    fn rank(&mut self) -> u32 {
        self.popularity.sample(&mut self.rng) as u32 + self.traffic.ranks.0
    }

    fn user(&mut self) -> u32 {
        let (first, last) = self.traffic.users;
        self.rng.random_range(first..=last)
    }

    fn edge(&mut self) -> Edge {
        let (user, item) = (self.user(), item_of_rank(self.rank()));
        Edge { item, user }
    }

    /// Different items with one reader. A random user has liked next to nothing, which would leave
    /// `active` unchecked, so up to half of the readers are likers of the first item.
    fn page(&mut self, size: usize) -> Vec<Edge> {
        let rank = self.rank();
        let (item, likers) = (item_of_rank(rank), self.stock.count(rank));
        let liker = (likers > 0 && self.rng.random())
            .then(|| Stock::like(item, self.rng.random_range(0..likers)).user)
            .filter(|liker| *liker <= self.traffic.users.1);
        let user = liker.unwrap_or_else(|| self.user());
        let mut page = Vec::with_capacity(size);
        page.push(Edge { item, user });
        while page.len() < size {
            let item = item_of_rank(self.rank());
            if page.iter().all(|edge| edge.item != item) {
                page.push(Edge { item, user });
            }
        }
        page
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
        let likes = Traffic::default().requests(Stock::EMPTY, 1).take(24_000);
        let top = likes.filter(|like| like.edges[0].item == item_of_rank(1));
        assert!((1_850..2_150).contains(&top.count()));
    }

    #[test]
    fn no_item_of_a_tail_is_read_twice() {
        let (mut traffic, mut seen) = (Traffic::pages(0.0), HashSet::new());
        for part in [0, 1] {
            traffic.items = Items::Tail(part);
            for page in traffic.requests(Stock::EMPTY, 1) {
                assert_eq!(page.edges.len(), 20);
                let mut tail = page.edges[2..].iter();
                assert!(tail.all(|edge| edge.item > ITEMS && seen.insert(edge.item)));
            }
        }
    }
}
