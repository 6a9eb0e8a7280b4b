//! A Rust client for the like service.
//!
//! ```no_run
//! use std::time::Duration;
//!
//! use like_client::{Client, Edge, Feed, Tally};
//!
//! # async fn example() -> Result<(), like_client::Error> {
//! let likes = Client::from_env()?;
//! let written = likes.toggle(&Edge::new("post", 42, "like", 7), true).await?;
//! println!("{} likes", written.count);
//! likes.tally(&Tally::new("post", 42, "view")).await?;
//!
//! let feed = Feed::new("post", [42, 43]).user(7);
//! for item in likes.feed_or_unknown(&feed, Duration::from_millis(200)).await.items {
//!     println!("{:?}", item.map(|item| item.counts));
//! }
//! # Ok(())
//! # }
//! ```
//!
//! An id is anything that can be displayed.
//!
//! A call is tried again only if a second copy can do no harm, however late it arrives: a read, a
//! toggle with its own time, a tally with its key, or a batch of those.

mod admin;
mod call;
mod client;
mod error;
mod feeds;
mod lists;
mod polling;
mod writes;

pub use client::Client;
pub use error::Error;
pub use feeds::{Feed, ItemRef, PageOrUnknown};
pub use like_wire::{self as wire, ItemState};
pub use lists::Listing;
pub use polling::Polling;
pub use writes::{Edge, Tally, Write};
