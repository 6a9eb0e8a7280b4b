//! Extractors and parsers for a request's body and query string.

mod body;
pub mod json;
mod query;

pub use body::Body;
pub use query::{QueryString, check_url};
