//! The ledger has the list of blocked users, and each epoch of each partition has a copy.

use like_ledger::Ledger;
use like_redis::{Barred, Session};

use crate::setback::EngineError;

/// Replaces a partition's copy with the ledger's list.
pub async fn copy(ledger: &Ledger, session: &mut Session) -> Result<(), EngineError> {
    let bars = ledger.bars().await?;
    let users = Barred {
        erased: bars.erased.iter().collect(),
        suspended: bars.suspended.iter().collect(),
    };
    Ok(session.replace_bars(bars.version, &users).await?)
}
