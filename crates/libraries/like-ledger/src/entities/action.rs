use sea_orm::entity::prelude::*;

/// An action that some process has been configured with. Its id is a hash of its name.
#[sea_orm::model]
#[derive(Clone, Debug, DeriveEntityModel)]
#[sea_orm(table_name = "actions")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: i32,
    pub name: String,
    pub ranked: bool,
    pub tally: bool,
    pub capped_until: Option<DateTimeUtc>,
}

impl ActiveModelBehavior for ActiveModel {}
