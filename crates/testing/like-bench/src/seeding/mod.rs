//! Writing millions of edges straight into a ledger.

use std::time::Instant;

use anyhow::Result;
use like_testkit::{Installation, Postgres, Servers};
use sqlx::{AssertSqlSafe, Connection, PgConnection, query, query_as, raw_sql};

use crate::column::Column;
use crate::markdown::grouped;
use crate::stock::Stock;
use crate::system::Deployment;

/// The signature of binary `COPY` data, with no flags and no extension.
const COPY_HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const COPY_TRAILER: &[u8] = b"\xff\xff";
/// At this level Postgres logs nothing of a table that the same transaction has truncated.
const MINIMAL_WAL: [&str; 2] = ["SET wal_level = minimal", "SET max_wal_senders = 0"];
const USUAL_WAL: [&str; 2] = ["RESET wal_level", "RESET max_wal_senders"];

/// For tens of millions of edges, which nobody keeps in Postgres's default 128 MB of buffers.
pub const SIZED_POSTGRES: [&str; 3] = [
    "shared_buffers=6GB",
    "max_wal_size=32GB",
    "checkpoint_timeout=30min",
];

/// Gives a new installation `stock`, in its ledger and its column, and leaves every item cold.
/// Postgres is restarted, and Redis is emptied.
pub async fn seed(servers: &mut Servers, product: &mut Deployment, stock: Stock) -> Result<()> {
    let (started, likes) = (Instant::now(), grouped(stock.size().into()));
    eprintln!("Writing a ledger of {likes} likes");
    // The column must be seen empty first, or it would be taken for the application's own.
    product.site.api(0).settle().await;
    product.site.stop().await;
    restart_with(&mut servers.postgres, MINIMAL_WAL).await?;
    without_indexes(&product.site, async |to| write_stock(to, stock).await).await?;
    restart_with(&mut servers.postgres, USUAL_WAL).await?;
    Column(&product.site.database).fill(stock).await?;
    product.tidy(stock).await;
    servers.redis.wipe().await?;
    product.site.start().await;
    eprintln!("Written in {:.0?}", started.elapsed());
    Ok(())
}

async fn restart_with(postgres: &mut Postgres, changes: [&str; 2]) -> Result<()> {
    let mut connection = PgConnection::connect(&postgres.url()).await?;
    for change in changes {
        let alter = raw_sql(AssertSqlSafe(format!("ALTER SYSTEM {change}")));
        alter.execute(&mut connection).await?;
    }
    connection.close().await?;
    postgres.stop().await?;
    postgres.start_again().await
}

async fn write_stock(ledger: &mut PgConnection, stock: Stock) -> sqlx::Result<()> {
    let constants = "SELECT timestamptz_send(now() - interval '1 day'), int4send(id) \
                     FROM actions WHERE name = 'post.like'";
    let (at, action): (Vec<u8>, Vec<u8>) = query_as(constants).fetch_one(&mut *ledger).await?;
    let (items, counts) = stock.as_arrays();
    let counts = query(include_str!("counts.sql")).bind(items).bind(counts);
    counts.execute(&mut *ledger).await?;

    // Rows that are written frozen leave the vacuum nothing to do.
    query("TRUNCATE edges").execute(&mut *ledger).await?;
    let copy = "COPY edges (at, action, item, user_id) FROM STDIN (FORMAT binary, FREEZE)";
    let mut copy = ledger.copy_in_raw(copy).await?;
    copy.send(COPY_HEADER).await?;
    let [mut item, mut user] = [itoa::Buffer::new(); 2];
    for edges in stock.shuffled().chunks(10_000) {
        let mut rows = Vec::new();
        for edge in edges {
            let (item, user) = (item.format(edge.item), user.format(edge.user));
            let fields = [&at, &action, item.as_bytes(), user.as_bytes()];
            rows.extend((fields.len() as i16).to_be_bytes());
            for field in fields {
                rows.extend((field.len() as i32).to_be_bytes());
                rows.extend_from_slice(field);
            }
        }
        copy.send(rows).await?;
    }
    copy.send(COPY_TRAILER).await?;
    copy.finish().await.map(drop)
}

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
