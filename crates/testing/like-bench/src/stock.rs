//! The likes that exist before a run. They follow a formula, so that millions of them can be
//! checked without being held in memory.

use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};

use crate::load::{Edge, ITEMS, USERS, item_of_rank};

/// The item of rank `r` has `top / r` likers, and at least one, for the first `items` ranks.
#[derive(Clone, Copy, PartialEq)]
pub struct Stock {
    pub items: u32,
    pub top: u32,
}

impl Stock {
    pub const EMPTY: Self = Self { items: 0, top: 0 };

    /// How far apart the first likers of neighbouring items are.
    pub const STEP: u32 = USERS / ITEMS;

    /// The smallest stock that has this many likes, with ten or more to an item on average.
    pub fn of(likes: u32) -> Self {
        Self::over((likes / 10).clamp(1, ITEMS), likes)
    }

    /// The smallest stock of these many items that has this many likes.
    pub fn over(items: u32, likes: u32) -> Self {
        let tops: Vec<u32> = (1..=likes.min(USERS)).collect();
        let too_small = tops.partition_point(|&top| Self { items, top }.size() < likes);
        let top = (too_small as u32 + 1).min(USERS);
        Self { items, top }
    }

    /// How many likes there are.
    pub fn size(self) -> u32 {
        self.counts().map(|(_, count)| count).sum()
    }

    pub fn count(self, rank: u32) -> u32 {
        if rank > self.items {
            return 0;
        }
        (self.top / rank).max(1)
    }

    /// Each item that has likes, with their number.
    pub fn counts(self) -> impl Iterator<Item = (u32, u32)> {
        (1..=self.items).map(move |rank| (item_of_rank(rank), self.count(rank)))
    }

    /// [`Self::counts`] for SQL's `unnest`.
    pub fn as_arrays(self) -> (Vec<i64>, Vec<i64>) {
        let wide = |(item, count)| (i64::from(item), i64::from(count));
        self.counts().map(wide).unzip()
    }

    /// An item's `index`th liker. Its likers are consecutive users, wrapping round.
    pub fn liker(item: u32, index: u32) -> u32 {
        (item * Self::STEP + index) % USERS + 1
    }

    /// The inverse of [`Self::liker`].
    pub fn index(edge: Edge) -> u32 {
        (edge.user + USERS - Self::liker(edge.item, 0)) % USERS
    }

    pub fn edges(self) -> impl Iterator<Item = Edge> {
        self.counts().flat_map(|(item, count)| {
            (0..count).map(move |index| Edge {
                item,
                user: Self::liker(item, index),
            })
        })
    }

    /// One edge of each item. Liking it again changes no count, and makes the item resident.
    pub fn first_likes(self) -> impl Iterator<Item = Edge> {
        self.counts().map(|(item, _)| Edge {
            item,
            user: Self::liker(item, 0),
        })
    }

    /// The edges in a random order that is always the same. Likes arrive over time, so an item's
    /// rows lie all over a table. Writing them together would make cold loads look too cheap.
    pub fn shuffled(self) -> Vec<Edge> {
        let mut edges: Vec<Edge> = self.edges().collect();
        edges.shuffle(&mut SmallRng::seed_from_u64(1));
        edges
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stock_has_just_the_likes_that_were_asked_for() {
        for likes in [1, 1000, 20_000_000] {
            let size = Stock::of(likes).size();
            assert!((likes..likes + 1000).contains(&size), "{size}");
        }
    }

    #[test]
    fn a_liker_is_found_again_where_users_wrap_round() {
        for (item, index) in [(1, 0), (ITEMS - 1, 49), (ITEMS - 1, 50), (ITEMS, 999_999)] {
            let user = Stock::liker(item, index);
            assert!((1..=USERS).contains(&user));
            assert_eq!(Stock::index(Edge { item, user }), index);
        }
    }
}
