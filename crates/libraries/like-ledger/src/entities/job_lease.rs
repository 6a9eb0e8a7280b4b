use sea_orm::entity::prelude::*;

/// The one row that says who runs the jobs. `until` is left out: chrono has no `-infinity`.
#[sea_orm::model]
#[derive(Clone, Debug, DeriveEntityModel)]
#[sea_orm(table_name = "jobs_lease")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub holder: String,
    pub recovered: Option<i64>,
}

impl ActiveModelBehavior for ActiveModel {}
