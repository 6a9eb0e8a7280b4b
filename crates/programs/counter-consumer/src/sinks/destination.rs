//! Where a sink sends its counts. Each kind of sink is a variant here.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use like_core::ActionName;
use like_events::Id;
use like_ledger::{Claim, ColumnSource, ColumnWriter, CountColumn, LedgerError, RetryReason};

use super::events::EventSink;

/// How long a table's description is cached. Row-level security can be turned on at any time.
const CACHE_FOR: Duration = Duration::from_secs(15);

pub enum Destination {
    Column(Box<ColumnSink>),
    Events(Arc<EventSink>),
}

impl Destination {
    /// Checks that counts can be sent, and returns how many can be sent in one round.
    pub async fn connect(&mut self) -> anyhow::Result<usize> {
        match self {
            Self::Column(sink) => {
                sink.column().await?;
                Ok(sink.writer.items_per_round())
            }
            Self::Events(sink) => sink.channel().await.map(|_| usize::MAX),
        }
    }

    /// Sends the claimed items' latest counts, and returns the items to try again later.
    pub async fn send(
        &mut self,
        action: &ActionName,
        claim: &mut Claim,
    ) -> anyhow::Result<Vec<(Id, RetryReason)>> {
        match self {
            Self::Column(sink) => {
                let column = sink.column().await?;
                let written = sink.writer.write(&column, claim).await;
                // The cause of a failure may be that the table has changed.
                Ok(written.inspect_err(|_| sink.cached = None)?)
            }
            Self::Events(sink) => sink.publish(action, claim.counts().await?).await,
        }
    }
}

/// Writes counts into a column of the application's table.
pub struct ColumnSink {
    pub source: ColumnSource,
    writer: ColumnWriter,
    cached: Option<(CountColumn, Instant)>,
}

impl ColumnSink {
    pub fn new(source: ColumnSource) -> Self {
        Self {
            source,
            writer: ColumnWriter::default(),
            cached: None,
        }
    }

    async fn column(&mut self) -> Result<CountColumn, LedgerError> {
        let cached = match self.cached.take() {
            Some(cached) if cached.1.elapsed() < CACHE_FOR => cached,
            _ => (self.source.find().await?, Instant::now()),
        };
        Ok(self.cached.insert(cached).0.clone())
    }
}
