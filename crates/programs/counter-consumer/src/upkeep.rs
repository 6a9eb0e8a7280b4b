//! Keeps the side tables bounded, for every sink: also those that this process does not know.

use std::time::Duration;

use like_ledger::{BatchSize, Ledger};
use like_runtime::telemetry::Task;
use tokio::time::sleep;

/// The rows that one transaction deletes from each table.
const FIRST_ROWS: usize = 1000;
const MOST_ROWS: usize = 10_000;
const TARGET: Duration = Duration::from_secs(2);

pub async fn tidy(ledger: &Ledger) {
    let task = Task::periodic("clean-up", "tidying the ledger");
    let rows = BatchSize::new(FIRST_ROWS, MOST_ROWS, TARGET);
    let round = async || {
        if ledger.end_stalled_sessions().await? > 0 {
            tracing::warn!("ended a stalled Postgres session that kept the ledger locked");
        }
        let size = rows.get();
        let tidy = async {
            let more_marks = ledger.drop_useless_marks(size as i64).await?;
            Ok(ledger.tidy(size as i64).await? || more_marks)
        };
        let has_more = rows.measure(size, tidy).await?;
        ledger.expire_zero_counts().await.map(|()| has_more)
    };
    loop {
        match round().await {
            Ok(true) => {
                task.progressed();
                continue;
            }
            Ok(false) => task.idle(),
            Err(error) => task.failed(error),
        }
        sleep(Duration::from_secs(2)).await;
    }
}
