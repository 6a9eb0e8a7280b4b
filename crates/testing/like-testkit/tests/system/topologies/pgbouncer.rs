//! Postgres through PgBouncer in transaction mode.

use like_testkit::{Installation, PgBouncer, Stores};
use serde_json::json;
use sqlx::{Connection, PgConnection, Row};

use crate::crowd::Crowd;
use crate::status::shows;

#[tokio::test]
async fn everything_passes_a_transaction_pooler_and_leaves_nothing_on_its_connections() {
    let direct = Stores::shared().database_url;
    let mut pooler = PgBouncer::before(&direct).await.unwrap();
    let stores = Stores {
        database_url: pooler.url(),
        ..Stores::shared()
    };
    let setup = Installation::on(stores).business_database(&direct);
    let likes = setup.partitions(4).apis(2).consumers(2).start().await;
    let subscriber = likes.subscribe("#").await;
    let mut crowd = Crowd::on(&likes).await;
    shows(&likes.api(0), json!({ "/healthy": true })).await;
    crowd.gets_on().await;

    // The application shares these connections.
    let options: sqlx::postgres::PgConnectOptions = pooler.url().parse().unwrap();
    let options = options.extra_float_digits(None);
    let mut application = PgConnection::connect_with(&options).await.unwrap();
    // PgBouncer itself sets the parameters that it tracks for each client.
    let left = "SELECT array(SELECT statement FROM pg_prepared_statements \
        UNION SELECT locktype FROM pg_locks WHERE pid = pg_backend_pid() AND locktype = 'advisory' \
        UNION SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val \
        AND name NOT IN ('TimeZone', 'DateStyle', 'client_encoding', 'application_name'))::text";
    for _ in 0..20 {
        let row = sqlx::raw_sql(left).fetch_one(&mut application).await;
        assert_eq!(row.unwrap().get::<&str, _>(0), "{}");
    }
    assert!(!pooler.log().contains("ERROR"), "{}", pooler.log());
    for service in likes.apis.iter().chain(&likes.consumers) {
        assert!(!service.log().contains("returned from database"));
    }

    pooler.kill().await.unwrap();
    shows(&likes.api(0), json!({ "/stores/postgres/state": "away" })).await;
    pooler.start_again().await.unwrap();
    crowd.finish(&likes).await.reaches(&subscriber).await;
}
