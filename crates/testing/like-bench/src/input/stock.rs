//! The likes that exist before a run. They follow a formula, so that millions of them can be
//! checked without being held in memory.

use rand::{SeedableRng, rngs::SmallRng, seq::SliceRandom};
use serde::Deserialize;

use super::{Edge, ITEMS, USERS, item_of_rank};

/// The item of rank `r` has `top / r` likers, and at least one, for the first `items` ranks.
#[derive(Clone, Copy, PartialEq, Deserialize)]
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
        match rank <= self.items {
            true => (self.top / rank).max(1),
            false => 0,
        }
    }

    /// Each item that has likes, with their number.
    pub fn counts(self) -> impl Iterator<Item = (u32, u32)> {
        (1..=self.items).map(move |rank| (item_of_rank(rank), self.count(rank)))
    }

    /// [`Self::counts`] for a `FROM` clause, with the columns `item` and `count`.
    pub fn sql(self) -> String {
        let (items, counts): (Vec<_>, Vec<_>) = self.counts().unzip();
        format!(
            "unnest(ARRAY{items:?}::bigint[], ARRAY{counts:?}::bigint[]) AS stock (item, count)"
        )
    }

    /// The like of an item's `index`th liker. Its likers are consecutive users, wrapping round.
    pub fn like(item: u32, index: u32) -> Edge {
        let user = (item * Self::STEP + index) % USERS + 1;
        Edge { item, user }
    }

    /// The inverse of [`Self::like`].
    pub fn index(edge: Edge) -> u32 {
        (edge.user + USERS - Self::like(edge.item, 0).user) % USERS
    }

    pub fn edges(self) -> impl Iterator<Item = Edge> {
        let likes = |(item, count)| (0..count).map(move |index| Self::like(item, index));
        self.counts().flat_map(likes)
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
        for likes in [1, 1000, 10_000_000, 20_000_000] {
            let size = Stock::of(likes).size();
            assert!((likes..likes + 1000).contains(&size), "{size}");
        }
    }

    #[test]
    fn a_liker_is_found_again_where_users_wrap_round() {
        for (item, index) in [(1, 0), (ITEMS - 1, 49), (ITEMS - 1, 50), (ITEMS, 999_999)] {
            let like = Stock::like(item, index);
            assert!((1..=USERS).contains(&like.user));
            assert_eq!(Stock::index(like), index);
        }
    }
}
