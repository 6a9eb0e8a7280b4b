//! The settings for end users who call the API themselves.

use serde::Deserialize;

/// How far end users reach an action. Without it, only keys do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase", variant_identifier)]
pub enum EndUsers {
    /// They write and read their own edges, and read counts.
    Own,
    /// They also read each other's edges, and counts need no token.
    Public,
}
