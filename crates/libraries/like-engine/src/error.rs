use like_ledger::LedgerError;
use like_redis::StoreError;
use serde::Serialize;

/// Why a request gets 503. Callers see this text; hosts and other details are in the status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Unavailable {
    #[error("the service is starting and waits for its stores")]
    Starting,
    #[error("the service is stopping")]
    Stopping,
    #[error("Redis is away or cannot be used")]
    Redis,
    #[error("Redis is new, was emptied or has failed over, and a new epoch is opening")]
    Opening,
    #[error("the ledger lacks writes that can no longer be sent again; see GET /v1/status")]
    Lost,
    #[error("the item is not whole in Redis, and Postgres is away or behind")]
    Ledger,
    #[error("the ledger does not have the latest writes yet, or Postgres is away")]
    Behind,
    #[error("Postgres is away, or too busy to answer this query in time")]
    Query,
    #[error("a write with its own time is compared with the ledger, and Postgres is away")]
    Times,
    #[error("jobs are kept in Postgres, which is away")]
    Jobs,
    #[error("Postgres cannot be reached, and RabbitMQ has been out of reach too")]
    CutOff,
    #[error("too many writes wait for the ledger (max_backlog)")]
    Backlog,
    #[error("Redis is at its memory limit")]
    Memory,
    #[error(
        "what the tally remembers is too large for Redis's memory limit; it can be read but not written"
    )]
    TooLarge,
    #[error("too many requests are waiting")]
    Overloaded,
    #[error("the stores did not answer in time")]
    Timeout,
}

impl From<&StoreError> for Unavailable {
    fn from(error: &StoreError) -> Self {
        match error {
            StoreError::Untrusted => Self::Opening,
            StoreError::Backlog => Self::Backlog,
            StoreError::OutOfMemory => Self::Memory,
            _ => Self::Redis,
        }
    }
}

/// Why an operation failed. It is safe to try again. Only operators see this text, so unlike
/// [`Unavailable`] it includes the store's own message.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("Redis: {0}")]
    Redis(#[from] StoreError),
    #[error("Postgres: {0}")]
    Ledger(#[from] LedgerError),
}
