use like_runtime::installation::OtherInstallation;
use redis::RedisError;

use crate::scripts::constants::{ERROR_BACKLOG, ERROR_STALE, ERROR_UNTRUSTED};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    /// Redis was wiped, restarted or failed over since the epoch was opened.
    #[error("this Redis does not hold the epoch")]
    Untrusted,
    #[error("the backlog is at its bound")]
    Backlog,
    /// Nothing was changed, so the call may be made again.
    #[error("Redis is at its memory limit")]
    OutOfMemory,
    /// An item may have been written and evicted since the ledger was read.
    #[error("the load is older than an eviction")]
    Stale,
    #[error(
        "another node of the Cluster holds the partition; if that lasts, write the URL as \
         redis+cluster://"
    )]
    Moved,
    #[error("the partition's slot is moving between nodes, and is served again when the move ends")]
    Moving,
    #[error("no primary was found: {0}")]
    NoPrimary(String),
    #[error(transparent)]
    OtherInstallation(#[from] OtherInstallation),
    #[error("Redis holds {0}")]
    Corrupt(String),
    #[error("{0}")]
    Redis(RedisError),
    #[error("{0}")]
    Pool(deadpool_redis::PoolError),
}

impl From<RedisError> for StoreError {
    fn from(error: RedisError) -> Self {
        match error.code() {
            Some(ERROR_UNTRUSTED) => Self::Untrusted,
            Some(ERROR_BACKLOG) => Self::Backlog,
            Some(ERROR_STALE) => Self::Stale,
            Some("MOVED") => Self::Moved,
            Some("ASK" | "TRYAGAIN") => Self::Moving,
            Some("OOM") => Self::OutOfMemory,
            _ => Self::Redis(error),
        }
    }
}

impl From<deadpool_redis::PoolError> for StoreError {
    fn from(error: deadpool_redis::PoolError) -> Self {
        match error {
            deadpool_redis::PoolError::Backend(error) => error.into(),
            other => Self::Pool(other),
        }
    }
}
