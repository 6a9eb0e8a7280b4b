//! Imports, from likectl's copy of a source to the pages that a job sends.
//!
//! likectl copies the source into a temporary table, where it is sorted and compared with the
//! ledger. What has to be written goes into `import_pages` in the same transaction, so a likectl
//! that is killed leaves nothing behind.

mod diff;
mod duplicates;
mod pages;
mod query;
mod staging;

use like_events::Id;
use sea_orm::FromQueryResult;
use serde::{Deserialize, Serialize};

use crate::Pool;
pub use diff::{Comparison, Difference, MissingFrom};
pub use pages::{Import, StagedPage};
pub use query::QueryOutput;
pub use staging::{OverCap, SourceRows, Staging};

/// Stages imports, and hands their pages to the job that sends them.
#[derive(Clone)]
pub struct ImportStore(pub(crate) Pool);

/// A write that waits in a page. This is stored data, in like-core's encoding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StagedRow {
    /// Its line in the source, or 0 for an edge that the source lacks.
    pub line: i64,
    /// The action's number.
    pub action: i32,
    pub item: Id,
    /// None for a tally.
    pub user: Option<Id>,
    /// An edge's time or a tally's total.
    pub value: i64,
    pub active: bool,
}

impl StagedRow {
    pub fn id_bytes(&self) -> usize {
        self.item.as_str().len() + self.user.as_ref().map_or(0, |user| user.as_str().len())
    }
}

/// How many rows had each outcome.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, FromQueryResult)]
pub struct RowOutcomes {
    pub added: i64,
    pub removed: i64,
    /// The edge was already in the ledger, or is repeated in the source.
    pub already_there: i64,
    /// A later write or row says otherwise.
    pub superseded: i64,
    pub rejected: i64,
}

impl RowOutcomes {
    pub fn note_written(&mut self, row: &StagedRow) {
        match row.active {
            true => self.added += 1,
            false => self.removed += 1,
        }
    }

    pub fn total(&self) -> i64 {
        self.added + self.removed + self.already_there + self.superseded + self.rejected
    }
}

pub const USER_BLOCKED: &str = "the user is suspended or is being erased";
