//! Reads likes from files as people have them, and writes exports. It knows no store.
//!
//! Reading has three layers: `records` cuts the text into cells, `layout` finds out which column is
//! what, and `cells` reads ids and times. A row that is wrong is [`Rejected`] and the rest go on.
//! Where the file could mean two things, reading stops with a [`FileError`] that names the flag.

mod cells;
mod filter;
mod id_list;
mod layout;
mod names;
mod options;
mod reader;
mod records;
#[cfg(test)]
mod tests;
mod variety;
mod writer;

use like_core::ActionName;
use like_events::{Id, IdType};

pub use cells::{format_time, parse_time};
pub use id_list::{IdListOptions, read_ids};
pub use options::{Format, Options};
pub use reader::Reader;
pub use writer::{Exported, OutputFormat, Shape, Writer};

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

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// The file cannot be read as it is. The text says why, and what settles it.
    #[error("{0}")]
    Unclear(String),
}

impl FileError {
    fn at(line: u64, problem: impl std::fmt::Display) -> Self {
        Self::Unclear(format!("line {line}: {problem}"))
    }
}

/// A cell for a message: quoted, with control characters escaped, and short.
fn shown(cell: &str) -> String {
    match cell.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}…", &cell[..end]),
        None => format!("{cell:?}"),
    }
}
