use sea_orm::entity::prelude::*;

/// How far the current pass of a column's sweep has come. Any instance can continue from here.
#[sea_orm::model]
#[derive(Clone, Debug, Default, PartialEq, DeriveEntityModel)]
#[sea_orm(table_name = "column_sweeps")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub sink: i32,
    /// `None` between passes.
    pub after_key: Option<String>,
    /// Rows so far that hold a count.
    pub non_zero: i64,
    /// Those of them that are above the ledger's count.
    pub falling: i64,
    /// Why the last pass corrected nothing.
    pub stopped: Option<String>,
}

impl ActiveModelBehavior for ActiveModel {}
