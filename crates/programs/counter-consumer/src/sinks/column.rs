use std::time::{Duration, Instant};

use like_events::Id;
use like_ledger::{Claim, ColumnSource, ColumnWriter, CountColumn, Hold, LedgerError};

/// How long what was found out about the table is relied on. Row security can begin at any time.
const FOUND_FOR: Duration = Duration::from_secs(15);

/// Writes counts into a business column.
pub struct ColumnSink {
    pub source: ColumnSource,
    pub writer: ColumnWriter,
    /// Forgotten after a failure, since the table may have changed.
    found: Option<(CountColumn, Instant)>,
}

impl ColumnSink {
    pub fn new(source: ColumnSource) -> Self {
        Self {
            source,
            writer: ColumnWriter::default(),
            found: None,
        }
    }

    pub async fn find(&mut self) -> Result<CountColumn, LedgerError> {
        let found = match self.found.take() {
            Some(found) if found.1.elapsed() < FOUND_FOR => found,
            _ => (self.source.find().await?, Instant::now()),
        };
        Ok(self.found.insert(found).0.clone())
    }

    pub async fn write(&mut self, claim: &mut Claim) -> Result<Vec<(Id, Hold)>, LedgerError> {
        let column = self.find().await?;
        let held = self.writer.write(&column, claim).await;
        held.inspect_err(|_| self.found = None)
    }
}
