use sea_orm::entity::prelude::*;

/// A destination for an action's counts: a column, or the `.count` events.
#[sea_orm::model]
#[derive(Clone, Debug, PartialEq, Eq, DeriveEntityModel)]
#[sea_orm(table_name = "sinks")]
pub struct Model {
    #[sea_orm(primary_key)]
    pub id: i32,
    pub action: i32,
    pub target: String,
    pub key_column: String,
    pub ours: Option<bool>,
    pub resend_after: Option<String>,
    pub problem: Option<String>,
}

impl ActiveModelBehavior for ActiveModel {}
