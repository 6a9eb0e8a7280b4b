//! Keeps the side tables bounded, for every sink: also those that this process does not know.

use std::time::Duration;

use like_ledger::Ledger;
use like_runtime::telemetry::Alarm;
use tokio::time::sleep;

pub async fn tidy(ledger: &Ledger) {
    let mut alarm = Alarm::new("tidying the ledger");
    let round = async || {
        if ledger.end_stalled_sessions().await? > 0 {
            tracing::warn!("ended a stalled Postgres session that kept the ledger locked");
        }
        ledger.tidy().await
    };
    loop {
        match round().await {
            Ok(true) => continue,
            Ok(false) => alarm.clear(),
            Err(error) => alarm.raise(error),
        }
        sleep(Duration::from_secs(2)).await;
    }
}
