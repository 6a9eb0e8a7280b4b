use sea_orm::entity::prelude::*;

/// How far the ledger has applied a partition's writes.
#[sea_orm::model]
#[derive(Clone, Debug, PartialEq, Eq, Default, DeriveEntityModel)]
#[sea_orm(table_name = "partitions")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: i16,
    pub epoch: i64,
    pub open: bool,
    pub token: Option<Uuid>,
    pub position: i64,
    pub applied: i64,
    pub gap_run: Option<i64>,
}

impl ActiveModelBehavior for ActiveModel {}
