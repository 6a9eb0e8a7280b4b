//! Changes the number of partitions. Edges and counts do not name their partition, so only the
//! partitions' own rows change.

use like_runtime::Config;
use sea_orm::{ActiveValue::Set, IntoActiveModel, QueryOrder, QuerySelect, prelude::*};

use super::Schema;
use super::register::{PARTITIONS, register};
use crate::{
    Partition, Result,
    database::SCAN,
    entities::{partition, setting},
};

impl Schema {
    /// Replaces the partitions with as many as the configuration has, all closing.
    ///
    /// The caller has checked that nothing can write any more, and that `drained`, the partitions as
    /// it read them, hold every accepted write. Returns false if they have changed since.
    pub async fn repartition(&self, config: &Config, drained: &[Partition]) -> Result<bool> {
        let change = async {
            let mut tx = self.0.begin("").await?;
            self.migrate(&mut tx, config).await?;
            let old = partition::Entity::find().order_by_asc(partition::Column::Id);
            if old.lock_exclusive().all(&tx).await? != drained {
                return Ok(false);
            }
            partition::Entity::delete_many().exec(&tx).await?;
            // An item may move to any partition, and its versions must go on growing there.
            let versions = drained.iter().map(|old| old.position.max(old.epoch));
            let last = versions.max().unwrap_or(0);
            let applied = drained.iter().map(|old| old.applied).sum();
            for id in 0..config.partitions {
                let row = Partition {
                    epoch: last + 1,
                    position: last,
                    applied: if id == 0 { applied } else { 0 },
                    ..Partition::new(id)
                };
                row.into_active_model().insert(&tx).await?;
            }
            let pinned = setting::ActiveModel {
                name: Set(PARTITIONS.into()),
                value: Set(config.partitions.to_string()),
            };
            pinned.update(&tx).await?;
            register(&mut tx, config).await?;
            tx.commit().await.map(|()| true)
        };
        self.0.within(SCAN, change).await
    }
}
