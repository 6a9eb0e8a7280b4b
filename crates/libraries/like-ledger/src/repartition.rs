//! Changing the number of partitions. Edges and counts do not name a partition, so only the
//! partitions' own rows change.

use like_runtime::Config;
use sea_orm::{
    ActiveModelTrait, ActiveValue::Set, EntityTrait, IntoActiveModel, QueryOrder, QuerySelect,
};

use crate::{
    Ledger, LedgerError, Partition,
    database::SCAN,
    entities::{partition, setting},
    prepare::{PARTITIONS, register},
};

impl Ledger {
    /// Replaces the partitions with as many as the configuration has, all closing.
    ///
    /// The caller has seen that nothing can write any more and that `drained`, the partitions as it
    /// read them, hold every accepted write. Returns false if they have moved since.
    pub async fn repartition(
        &self,
        config: &Config,
        drained: &[Partition],
    ) -> Result<bool, LedgerError> {
        let change = async {
            let transaction = self.begin_orm().await?;
            self.migrate(&transaction).await?;
            let old = partition::Entity::find().order_by_asc(partition::Column::Id);
            if old.lock_exclusive().all(&transaction).await? != drained {
                return Ok(false);
            }
            partition::Entity::delete_many().exec(&transaction).await?;
            // An item may move to any partition, and its versions must go on growing there.
            let last = drained
                .iter()
                .map(|old| old.position.max(old.epoch))
                .max()
                .unwrap_or(0);
            for id in 0..config.partitions {
                let row = Partition {
                    epoch: last + 1,
                    position: last,
                    applied: if id == 0 {
                        drained.iter().map(|old| old.applied).sum()
                    } else {
                        0
                    },
                    ..Partition::new(id)
                };
                row.into_active_model().insert(&transaction).await?;
            }
            let pinned = setting::ActiveModel {
                name: Set(PARTITIONS.into()),
                value: Set(config.partitions.to_string()),
            };
            pinned.update(&transaction).await?;
            register(&transaction, config).await?;
            transaction.commit().await?;
            Ok(true)
        };
        self.database.within(SCAN, change).await
    }
}
