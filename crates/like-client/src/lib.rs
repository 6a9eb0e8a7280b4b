//! A Rust client for the like service.
//!
//! ```no_run
//! use like_client::{Client, Edge};
//!
//! # async fn example() -> Result<(), like_client::Error> {
//! let likes = Client::from_env()?;
//! let written = likes.toggle(&Edge::new("post", 42, "like", 7), true).await?;
//! println!("{} likes", written.count);
//! # Ok(())
//! # }
//! ```
//!
//! It never sends a request twice by itself. After an error that [`Error::is_transient`], a write
//! may or may not have happened, and sending it again is safe.

mod calls;
mod client;
mod error;
mod items;
mod lists;

pub use client::Client;
pub use error::Error;
pub use items::{Edge, Feed, ItemRef, ItemState};
pub use like_wire as wire;
pub use lists::Listing;
