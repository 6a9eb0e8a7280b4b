use sea_orm::entity::prelude::*;

/// A user whose writes are refused.
#[sea_orm::model]
#[derive(Clone, Debug, DeriveEntityModel)]
#[sea_orm(table_name = "bars")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub user_id: String,
    pub erased: bool,
}

impl ActiveModelBehavior for ActiveModel {}
