//! Deletes the ledger's expired rows, including those of sinks that this process does not have.

use std::time::Duration;

use like_ledger::{BatchSize, Maintenance};
use like_runtime::telemetry::Task;
use tokio::time::sleep;

/// How many rows one transaction deletes from each table.
const FIRST_ROWS: usize = 1000;
const MOST_ROWS: usize = 10_000;
const TARGET: Duration = Duration::from_secs(2);

pub async fn run(ledger: &Maintenance) {
    let task = Task::periodic("clean-up", "tidying the ledger");
    let rows = BatchSize::new(FIRST_ROWS, MOST_ROWS, TARGET);
    let round = async || {
        if ledger.end_stalled_sessions().await? > 0 {
            tracing::warn!("ended a stalled Postgres session that kept the ledger locked");
        }
        let size = rows.get();
        let delete = async {
            let more_items = ledger.drop_unneeded_dirty_items(size as i64).await?;
            Ok(ledger.clean_up(size as i64).await? || more_items)
        };
        let has_more = rows.measure(size, delete).await?;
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
