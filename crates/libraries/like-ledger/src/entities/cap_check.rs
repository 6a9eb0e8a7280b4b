use sea_orm::entity::prelude::*;

/// A user who has added to a capped action and has not been checked since.
#[sea_orm::model]
#[derive(Clone, Debug, DeriveEntityModel)]
#[sea_orm(table_name = "cap_checks")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub user_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub action: i32,
    pub id: i64,
    pub added: i64,
}

impl ActiveModelBehavior for ActiveModel {}
