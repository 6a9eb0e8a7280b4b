use sqlx::query_as;

use super::{SinkSpec, identities};
use crate::{Ledger, LedgerError, database::PROMPT};

/// How a sink is doing.
#[derive(Clone, Debug, Default)]
pub struct SinkReport {
    pub ours: Option<bool>,
    pub problem: Option<String>,
    /// Every count is being sent again.
    pub resending: bool,
    pub pending: i64,
    pub lag_ms: i64,
    pub missing: i64,
    pub unwritable: i64,
    /// One of the missing items.
    pub missing_example: Option<String>,
    /// One of the unwritable items, and why.
    pub unwritable_example: Option<String>,
    /// Why the sweep has stopped correcting the column.
    pub sweep_stopped: Option<String>,
}

impl Ledger {
    /// A report for each sink, in order, and the number of messages set aside.
    pub async fn report(&self, specs: &[SinkSpec]) -> Result<(Vec<SinkReport>, i64), LedgerError> {
        type Text = Option<String>;
        type Row = (
            Option<bool>,
            Text,
            bool,
            i64,
            i64,
            i64,
            i64,
            Text,
            Text,
            Text,
        );
        let (actions, targets, keys) = identities(specs);
        let read = async {
            let mut transaction = self.begin().await?;
            let rows: Vec<Row> = query_as(include_str!("report.sql"))
                .bind(actions)
                .bind(targets)
                .bind(keys)
                .fetch_all(&mut *transaction)
                .await?;
            let count = query_as("SELECT count(*) FROM set_aside");
            let (set_aside,) = count.fetch_one(&mut *transaction).await?;
            transaction.commit().await?;
            let reports = rows.into_iter().map(|row| SinkReport {
                ours: row.0,
                problem: row.1,
                resending: row.2,
                pending: row.3,
                lag_ms: row.4,
                missing: row.5,
                unwritable: row.6,
                missing_example: row.7,
                unwritable_example: row.8,
                sweep_stopped: row.9,
            });
            Ok((reports.collect(), set_aside))
        };
        self.database.within(PROMPT, read).await
    }
}
