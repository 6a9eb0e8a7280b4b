use sea_orm::entity::prelude::*;

/// A message from the ledger queue that could not be applied.
#[sea_orm::model]
#[derive(Clone, Debug, DeriveEntityModel)]
#[sea_orm(table_name = "set_aside")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i64,
    pub at: DateTimeUtc,
    pub reason: String,
    pub body: Vec<u8>,
}

impl ActiveModelBehavior for ActiveModel {}
