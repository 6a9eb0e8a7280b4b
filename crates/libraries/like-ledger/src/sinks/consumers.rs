//! The heartbeats of counter-consumers, by which a column stays ours only while one of them has it.
//!
//! Once a column has left the configuration the application may count in it again, and those counts
//! must not be overwritten if the column is configured later.

use sqlx::{PgConnection, query, query_scalar};
use uuid::Uuid;

use super::{Sink, SinkSpec, identities};
use crate::{Ledger, LedgerError, database::PROMPT};

/// One run of a counter-consumer, as the other consumers see it.
pub struct Presence {
    id: Uuid,
    specs: Vec<SinkSpec>,
    is_starting: bool,
}

impl Ledger {
    /// Whether consumers are running and none has this column, so that they would give it up.
    pub async fn is_unconfigured(&self, sink: &Sink) -> Result<bool, LedgerError> {
        let read = "SELECT coalesce(bool_or(NOT stopped) AND NOT bool_or($1 = ANY (sinks)), false) \
                    FROM consumers";
        let read = query_scalar(read).bind(sink.id);
        self.alone(async |to| read.fetch_one(to).await).await
    }
}

impl Presence {
    pub fn new(specs: Vec<SinkSpec>) -> Self {
        Self {
            id: Uuid::new_v4(),
            specs,
            is_starting: true,
        }
    }

    /// Says that this consumer runs, and gives up the columns that no consumer has. Returns those.
    pub async fn beat(&mut self, ledger: &Ledger) -> Result<Vec<String>, LedgerError> {
        let beat = ledger.alone(async |to| {
            self.record(to, false).await?;
            let forget = query(include_str!("forget_consumers.sql")).bind(self.id);
            forget.bind(self.is_starting).execute(&mut *to).await?;
            let release = query_scalar(include_str!("release_columns.sql"));
            release.fetch_all(to).await
        });
        let released = ledger.database.within(PROMPT, beat).await?;
        self.is_starting = false;
        Ok(released)
    }

    /// Says that this consumer has stopped.
    pub async fn leave(&self, ledger: &Ledger) -> Result<(), LedgerError> {
        let leave = ledger.alone(async |to| self.record(to, true).await);
        ledger.database.within(PROMPT, leave).await
    }

    async fn record(&self, connection: &mut PgConnection, stopped: bool) -> sqlx::Result<()> {
        let (actions, targets, keys) = identities(&self.specs);
        let record = query(include_str!("heartbeat.sql")).bind(self.id);
        let record = record.bind(actions).bind(targets).bind(keys).bind(stopped);
        record.execute(connection).await.map(drop)
    }
}
