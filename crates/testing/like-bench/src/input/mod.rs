//! What the benchmark sends, and the likes that exist before it does. Items and users are numbers
//! that start at 1.

mod ids;
mod request;
mod stock;
mod traffic;

pub use ids::Ids;
pub use request::{Request, Route};
pub use stock::Stock;
pub use traffic::{Items, READERS, Requests, Traffic};

pub const ITEMS: u32 = 100_000;
pub const USERS: u32 = 5_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Edge {
    pub item: u32,
    pub user: u32,
}

/// The item that is `rank`th in popularity. Popular items are scattered, as in a real table, so
/// that they do not share a page of it. Items past [`ITEMS`] are the long tail.
pub fn item_of_rank(rank: u32) -> u32 {
    match rank {
        ..=ITEMS => (rank - 1) * 7919 % ITEMS + 1,
        _ => rank,
    }
}
