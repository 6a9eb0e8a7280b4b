//! What every phase has while it works on one page.

use like_core::{ActionName, Item};
use like_engine::{Engine, EngineError};
use like_ledger::Ledger;
use like_wire::{AuditPage, Difference, Place};

use super::cursor::Cursor;

/// How many items or rows are listed at a time.
pub const ITEMS: usize = 1000;

pub struct VerifyOptions {
    pub actions: Vec<ActionName>,
    pub repair: bool,
    /// This action's column is treated as the service's, even if it is the application's.
    pub take_over: Option<ActionName>,
    /// The take-over may set most of the column's counts to zero.
    pub allow_zeroing: bool,
    pub accept_loss: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum VerifyError {
    #[error("is not the `next` of a page of this request")]
    Cursor,
    #[error(transparent)]
    Engine(EngineError),
}

impl<E> From<E> for VerifyError
where
    EngineError: From<E>,
{
    fn from(error: E) -> Self {
        Self::Engine(error.into())
    }
}

pub struct Page<'a> {
    pub engine: &'a Engine,
    pub ledger: &'a Ledger,
    pub options: &'a VerifyOptions,
    pub cursor: Cursor,
    pub report: AuditPage,
}

pub fn difference(
    item: &Item,
    place: Place,
    found: i64,
    expected: i64,
    detail: String,
) -> Difference {
    Difference {
        action: item.action.to_string(),
        item: item.id.clone(),
        place,
        found,
        expected,
        detail,
        mended: false,
    }
}
