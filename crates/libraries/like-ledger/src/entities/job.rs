use sea_orm::entity::prelude::*;

/// A job, running or ended.
#[sea_orm::model]
#[derive(Clone, Debug, DeriveEntityModel)]
#[sea_orm(table_name = "jobs")]
pub struct Model {
    #[sea_orm(primary_key, auto_increment = false)]
    pub id: Uuid,
    pub number: i64,
    pub job_type: String,
    pub state: String,
    pub key_name: String,
    pub kind: Option<String>,
    pub ids: String,
    pub after: Vec<i64>,
    pub stage: String,
    pub staged: DateTimeUtc,
    #[sea_orm(column_name = "reached")]
    pub checkpoint: Vec<i64>,
    pub awaited: Vec<i64>,
    pub due: DateTimeUtc,
    pub left_out: Option<Vec<u8>>,
    pub changed: i64,
    pub problem: Option<String>,
}

impl ActiveModelBehavior for ActiveModel {}

/// The state is a literal and not a parameter, so that every plan can use the index of running jobs.
pub fn running() -> Select<Entity> {
    Entity::find().filter(Expr::cust("state = 'running'"))
}
