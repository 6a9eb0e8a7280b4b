//! The saved progress of a column's background sweep, and how the sweep gets rows corrected.

use like_core::Version;
use like_events::Id;
use sea_orm::{IntoActiveModel, Iterable, QueryOrder, QuerySelect, prelude::*};

use super::AuditStore;
pub use crate::entities::column_sweep::Model as SweepPass;
use crate::{
    LedgerError, Result, Sink,
    database::BULK,
    entities::{column_sweep, partition},
    partitions::have_reached,
    sinks,
};

/// The sweep always lowers up to this many rows, even if they are most of the non-zero rows.
const FEW_ROWS: i64 = 100;

impl SweepPass {
    /// So many rows would fall that the ledger is more likely to be wrong than the column.
    pub fn is_suspicious(&self) -> bool {
        self.falling > FEW_ROWS && self.falling * 2 > self.non_zero
    }
}

impl AuditStore {
    pub async fn sweep_pass(&self, sink: &Sink) -> Result<SweepPass> {
        let find = column_sweep::Entity::find_by_id(sink.id);
        let find = self.0.in_transaction(async |tx| Ok(find.one(tx).await?));
        let mut pass = find.await?.unwrap_or_default();
        pass.sink = sink.id;
        Ok(pass)
    }

    pub async fn save_sweep_pass(&self, pass: &SweepPass) -> Result<()> {
        let row = pass.clone().into_active_model();
        let mut replace = sea_orm::sea_query::OnConflict::column(column_sweep::Column::Sink);
        replace.update_columns(column_sweep::Column::iter());
        let save = column_sweep::Entity::insert(row).on_conflict(replace);
        let save = self.0.in_transaction(async |tx| Ok(save.exec(tx).await?));
        save.await.map(drop)
    }

    /// Marks these items dirty for one sink. It returns false, and marks nothing, if the ledger is
    /// behind `heads`, a future that reads the last version that each partition has accepted.
    ///
    /// After a failover the ledger may be behind the column. The transaction begins before the heads
    /// are read, so they cover all that an earlier server can have sent to the column, and the items
    /// are marked only on a server that has caught up with that.
    pub async fn mark_dirty_if_current<E: From<LedgerError>>(
        &self,
        sink: &Sink,
        items: &[Id],
        heads: impl Future<Output = Result<Vec<Version>, E>>,
    ) -> Result<bool, E> {
        let mut tx = self.0.begin("").await?;
        let heads = heads.await?;
        let mark = async {
            let partitions = partition::Entity::find().order_by_asc(partition::Column::Id);
            let positions = partitions.select_only().column(partition::Column::Position);
            let is_current = have_reached(&positions.into_tuple().all(&tx).await?, &heads);
            if is_current {
                sinks::mark_dirty_for(&mut tx, sink, items).await?;
            }
            tx.commit().await.map(|()| is_current)
        };
        Ok(self.0.within(BULK, mark).await?)
    }
}
