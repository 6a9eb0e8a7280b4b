use sea_orm::entity::prelude::*;

/// The number of edges of a user who has many, which is `base + delta`.
#[sea_orm::model]
#[derive(Clone, Debug, DeriveEntityModel)]
#[sea_orm(table_name = "totals")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub user_id: String,
    #[sea_orm(primary_key, auto_increment = false)]
    pub action: i32,
    pub id: i64,
    pub token: Uuid,
    pub base: Option<i64>,
    pub delta: i64,
}

impl ActiveModelBehavior for ActiveModel {}
