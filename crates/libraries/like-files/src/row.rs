//! What a file may be about, and what its rows say.

use like_core::ActionName;
use like_events::{Id, IdType};

/// An action, as far as a file is concerned.
#[derive(Clone, Debug)]
pub struct Subject {
    pub action: ActionName,
    pub ids: IdType,
    pub tally: bool,
    /// Whether a row may not name one id as both item and user.
    pub refuses_self: bool,
}

/// What a file's rows can be about.
#[derive(Clone, Debug)]
pub struct Schema {
    pub subjects: Vec<Subject>,
    /// The subject of every row. Without one, each row names its own, as in an export of everything.
    pub only: Option<usize>,
    pub users: IdType,
    /// The present, in microseconds since 1970.
    pub now: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    pub line: u64,
    /// A place in [`Schema::subjects`].
    pub subject: usize,
    pub item: Id,
    pub fact: Fact,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fact {
    /// `at` is in microseconds since 1970, and 0 for a row without a time.
    Edge {
        user: Id,
        at: i64,
    },
    Total(i64),
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Rejected {
    pub line: u64,
    pub cause: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Found {
    Row(Row),
    Rejected(Rejected),
    /// Left out by `--where`.
    Skipped,
}
