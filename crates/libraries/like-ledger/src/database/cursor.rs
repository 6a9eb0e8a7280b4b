//! Reads a result of any size in constant memory.

use sqlx::{AssertSqlSafe, FromRow, postgres::PgRow, query, raw_sql};

use super::{Query, Transaction};
use crate::{Result, values::by_position};

/// Settings for work that an operator waits for and that may take hours. Tables may be scanned.
pub(crate) const LONG_RUNNING: &str = "SET LOCAL statement_timeout = 0; \
    SET LOCAL idle_in_transaction_session_timeout = '1h'; SET LOCAL work_mem = '32MB'; \
    SET LOCAL enable_seqscan = on; SET LOCAL cursor_tuple_fraction = 1";

/// The statement that opens a cursor for `select`. A transaction has one open at a time.
pub(crate) fn declare(select: &str) -> Query {
    let declare = format!("DECLARE walk NO SCROLL CURSOR FOR {select}");
    query(AssertSqlSafe(declare))
}

/// The cursor's next rows. At the end it closes the cursor and returns `None`.
pub(crate) async fn fetch<T: for<'r> FromRow<'r, PgRow>>(
    tx: &mut Transaction,
) -> Result<Option<Vec<T>>> {
    let rows = raw_sql("FETCH 5000 FROM walk").fetch_all(tx.sql()).await?;
    if rows.is_empty() {
        raw_sql("CLOSE walk").execute(tx.sql()).await?;
        return Ok(None);
    }
    by_position(&rows).map(Some)
}
