//! Reads a result of any size in constant memory.

use sqlx::{AssertSqlSafe, FromRow, PgConnection, postgres::PgRow, raw_sql};

const FETCH: &str = "FETCH 5000 FROM walk";

/// For work that an operator waits for and that may take hours. The planner has its usual choices.
pub(crate) const UNHURRIED: &str = "SET LOCAL statement_timeout = 0; \
    SET LOCAL idle_in_transaction_session_timeout = '1h'; SET LOCAL work_mem = '32MB'; \
    SET LOCAL enable_seqscan = on; SET LOCAL cursor_tuple_fraction = 1";

/// The statement that opens the transaction's one cursor.
pub(crate) fn declare(select: &str) -> AssertSqlSafe<String> {
    AssertSqlSafe(format!("DECLARE walk NO SCROLL CURSOR FOR {select}"))
}

/// The cursor's next rows. At the end it closes the cursor.
pub(crate) async fn fetch<T>(connection: &mut PgConnection) -> sqlx::Result<Option<Vec<T>>>
where
    T: for<'r> FromRow<'r, PgRow>,
{
    let rows = raw_sql(FETCH).fetch_all(&mut *connection).await?;
    if rows.is_empty() {
        raw_sql("CLOSE walk").execute(connection).await?;
        return Ok(None);
    }
    rows.iter().map(|row| T::from_row(row).map(Some)).collect()
}
