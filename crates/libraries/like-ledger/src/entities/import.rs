use sea_orm::entity::prelude::*;

/// An import, and the outcomes of its rows so far.
#[sea_orm::model]
#[derive(Clone, Debug, DeriveEntityModel)]
#[sea_orm(table_name = "imports")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub fingerprint: Option<Uuid>,
    pub touched: DateTimeUtc,
    pub waiting: i64,
    pub added: i64,
    pub removed: i64,
    pub already_there: i64,
    pub superseded: i64,
    pub rejected: i64,
    pub rejected_lines: Vec<i64>,
    pub causes: Vec<String>,
}

impl ActiveModelBehavior for ActiveModel {}
