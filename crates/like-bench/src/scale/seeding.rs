//! Writing millions of edges straight into a ledger.

use anyhow::Result;
use like_testkit::Installation;
use sqlx::{AssertSqlSafe, PgConnection, query_as, raw_sql};

/// Runs `write` without the indexes of `edges`, and builds them afterwards, which is several times
/// quicker. They come out denser than indexes that have grown.
pub async fn without_indexes(
    site: &Installation,
    write: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<()>,
) -> Result<()> {
    let mut transaction = site.database.begin().await?;
    let settings = format!(
        "SET LOCAL search_path = {}; SET LOCAL work_mem = '1GB'; \
         SET LOCAL maintenance_work_mem = '1GB'",
        site.namespace
    );
    let settings = raw_sql(AssertSqlSafe(settings));
    settings.execute(&mut *transaction).await?;
    let indexes = query_as(include_str!("indexes.sql"));
    let (drop, build): (String, String) = indexes.fetch_one(&mut *transaction).await?;
    let [drop, build] = [drop, build].map(|sql| raw_sql(AssertSqlSafe(sql)));
    drop.execute(&mut *transaction).await?;
    write(&mut transaction).await?;
    build.execute(&mut *transaction).await?;
    Ok(transaction.commit().await?)
}
