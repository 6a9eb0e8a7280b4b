//! What the background sweep of a column keeps in the ledger, and how it has rows corrected.

use like_core::Version;
use like_events::Id;
use sqlx::{query, query_as, query_scalar};

use crate::{Ledger, LedgerError, Sink, database::BULK, sinks};

/// Up to this many rows are lowered even if they are most of the column's counts.
const FEW_ROWS: i64 = 100;

/// How far the current pass over a column has come. Any instance can go on from here.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SweepPass {
    /// `None` between passes.
    pub after_key: Option<String>,
    /// Rows so far that hold a count.
    pub non_zero: i64,
    /// Those of them that are above the ledger's count.
    pub falling: i64,
    /// Why the last pass corrected nothing.
    pub stopped: Option<String>,
}

impl SweepPass {
    /// So many rows would fall that the ledger is more likely to be wrong than the column.
    pub fn is_suspicious(&self) -> bool {
        self.falling > FEW_ROWS && self.falling * 2 > self.non_zero
    }
}

impl Ledger {
    pub async fn sweep_pass(&self, sink: &Sink) -> Result<SweepPass, LedgerError> {
        let read =
            "SELECT after_key, non_zero, falling, stopped FROM column_sweeps WHERE sink = $1";
        let read = query_as(read).bind(sink.id);
        let row = self.alone(async |to| read.fetch_optional(to).await).await?;
        let (after_key, non_zero, falling, stopped) = row.unwrap_or_default();
        Ok(SweepPass {
            after_key,
            non_zero,
            falling,
            stopped,
        })
    }

    pub async fn save_sweep_pass(&self, sink: &Sink, pass: &SweepPass) -> Result<(), LedgerError> {
        let save = query(include_str!("save_sweep.sql"))
            .bind(sink.id)
            .bind(&pass.after_key)
            .bind(pass.non_zero)
            .bind(pass.falling)
            .bind(&pass.stopped);
        self.alone(async |to| save.execute(to).await.map(drop))
            .await
    }

    /// Has the sink write these items' rows again. False, with nothing marked, if the ledger lacks
    /// writes through `heads`, which reads the last version that each partition has accepted.
    ///
    /// A ledger that has failed over may be behind the column. The transaction begins before the
    /// heads are read, so they cover all that an earlier server can have sent to the column, and
    /// the marks commit only on a server that has caught up with that.
    pub async fn mark_if_current<E: From<LedgerError>>(
        &self,
        sink: &Sink,
        items: &[Id],
        heads: impl Future<Output = Result<Vec<Version>, E>>,
    ) -> Result<bool, E> {
        let mut transaction = self.database.within(BULK, self.begin()).await?;
        let heads = heads.await?;
        let mark = async {
            let positions = query_scalar("SELECT position FROM partitions ORDER BY id");
            let positions: Vec<Version> = positions.fetch_all(&mut *transaction).await?;
            let is_current = positions.len() == heads.len()
                && (positions.iter().zip(&heads)).all(|(position, head)| position >= head);
            if is_current {
                sinks::mark_for(&mut transaction, sink, items).await?;
            }
            transaction.commit().await?;
            Ok(is_current)
        };
        Ok(self.database.within(BULK, mark).await?)
    }
}
