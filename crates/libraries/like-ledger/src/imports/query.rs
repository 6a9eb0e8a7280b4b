//! A query in any Postgres database, as a source.

use futures_util::TryStreamExt;

use crate::{Database, Result, Transaction, column::APPLICATION_PATH};

/// Times come out in a form that says its zone, and floats with all their digits. With
/// `row_security` off, a query fails if a policy would hide rows from it.
const SETTINGS: &str = "SET TRANSACTION READ ONLY; SET LOCAL timezone = 'UTC'; \
    SET LOCAL datestyle = 'ISO'; SET LOCAL extra_float_digits = 3; SET LOCAL statement_timeout = 0; \
    SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL row_security = off";

pub struct QueryOutput(Transaction);

impl QueryOutput {
    pub async fn connect(database: &Database) -> Result<Self> {
        let settings = format!("{SETTINGS}; {APPLICATION_PATH}");
        Ok(Self(database.begin(&settings).await?))
    }

    /// Hands over the result as CSV with a header, for as long as `take` returns true.
    pub async fn run(
        mut self,
        select: &str,
        mut take: impl AsyncFnMut(&[u8]) -> bool,
    ) -> Result<()> {
        let select = select.trim_end().trim_end_matches(';');
        let copy = format!("COPY ({select}\n) TO STDOUT (FORMAT csv, HEADER)");
        let mut rows = self.0.sql().copy_out_raw(&copy).await?;
        let mut chunk = Vec::new();
        while let Some(row) = rows.try_next().await? {
            chunk.extend_from_slice(&row);
            if chunk.len() >= 64 << 10 {
                if !take(&chunk).await {
                    return Ok(());
                }
                chunk.clear();
            }
        }
        take(&chunk).await;
        Ok(())
    }
}
