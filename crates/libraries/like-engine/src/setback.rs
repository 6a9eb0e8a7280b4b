use like_ledger::LedgerError;
use like_redis::StoreError;

use crate::unavailable::Unavailable;

/// Why a step of a job or a page of an audit did not get to its end. It can be taken again. Only
/// operators see this text, so unlike [`Unavailable`] it has the store's own words.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("Redis: {0}")]
    Redis(#[from] StoreError),
    #[error("Postgres: {0}")]
    Ledger(#[from] LedgerError),
}
