//! Calls the ledger's functions. A call is one round trip, since its arguments are in its text.
//! None of them is a caller's text: ids travel as hexadecimal digits.

use std::fmt::Display;

use sqlx::{AssertSqlSafe, FromRow, postgres::PgRow, raw_sql};

use crate::{
    Ledger, LedgerError,
    database::{PROMPT, TEXT_FORMAT},
};

impl Ledger {
    pub(crate) async fn call<R: for<'r> FromRow<'r, PgRow>>(
        &self,
        call: &str,
    ) -> Result<Vec<R>, LedgerError> {
        // The statements of one message share a transaction, which ends the settings.
        let call = format!(
            "{TEXT_FORMAT}; SET LOCAL statement_timeout = {}; SELECT * FROM \"{}\".{call}",
            PROMPT.as_millis(),
            self.schema
        );
        let read = async {
            let pool = self.database.pool().await?;
            let rows = raw_sql(AssertSqlSafe(call)).fetch_all(&pool).await?;
            Ok(rows.iter().map(R::from_row).collect::<Result<_, _>>()?)
        };
        self.database.within(PROMPT, read).await
    }
}

/// An argument of numbers or booleans.
pub(crate) fn array(values: impl Iterator<Item = impl Display>) -> String {
    let values: Vec<_> = values.map(|value| value.to_string()).collect();
    format!("'{{{}}}'", values.join(","))
}

/// An argument with an id on each line.
pub(crate) fn lines<'a>(ids: impl Iterator<Item = &'a str>) -> String {
    let lines = ids.collect::<Vec<_>>().join("\n");
    format!("decode('{}', 'hex')", hex::encode(lines))
}
