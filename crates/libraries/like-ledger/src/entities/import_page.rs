use sea_orm::entity::prelude::*;

/// Some rows of an import that are still to be written.
#[sea_orm::model]
#[derive(Clone, Debug, DeriveEntityModel)]
#[sea_orm(table_name = "import_pages")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub import: Uuid,
    #[sea_orm(primary_key, auto_increment = false)]
    pub number: i32,
    pub size: i32,
    pub tried: i32,
    pub rows: Vec<u8>,
    pub first_item: String,
    pub last_item: String,
}

impl ActiveModelBehavior for ActiveModel {}
