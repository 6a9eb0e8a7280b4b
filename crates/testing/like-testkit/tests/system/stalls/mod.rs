//! Nothing stalls for good, and the status says so while something does.

mod ledger;
mod reported;

use like_testkit::Stores;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

/// The shared stores, with a new database that is created with these options.
pub async fn own_database(options: &str) -> Stores {
    let (mut stores, name) = (Stores::shared(), format!("d{:x}", rand::random::<u64>()));
    let mut connection = PgConnection::connect(&stores.database_url).await.unwrap();
    let create = AssertSqlSafe(format!("CREATE DATABASE {name} {options}"));
    let created = sqlx::raw_sql(create).execute(&mut connection).await;
    created.unwrap();
    let mut url = url::Url::parse(&stores.database_url).unwrap();
    url.set_path(&name);
    stores.database_url = url.into();
    stores
}
