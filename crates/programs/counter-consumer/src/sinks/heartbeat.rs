//! Tells the other consumers which columns this one has, and gives up those that none has.

use std::time::Duration;

use like_ledger::{Ledger, Presence, SinkSpec};
use like_runtime::telemetry::Task;
use tokio::time::sleep;

const INTERVAL: Duration = Duration::from_secs(2);

pub struct Heartbeat<'a> {
    ledger: &'a Ledger,
    presence: Presence,
    task: Task,
}

impl<'a> Heartbeat<'a> {
    pub fn new(ledger: &'a Ledger, specs: Vec<SinkSpec>) -> Self {
        Self {
            ledger,
            presence: Presence::new(specs),
            task: Task::periodic("column-ownership", "recording this consumer's columns"),
        }
    }

    /// True if the ledger has recorded it.
    pub async fn beat(&mut self) -> bool {
        let released = self.presence.beat(self.ledger).await;
        let Ok(released) = released.inspect_err(|error| self.task.failed(error)) else {
            return false;
        };
        self.task.progressed();
        for column in released {
            tracing::info!("{column} is no longer the service's: no counter-consumer has it");
        }
        true
    }

    pub async fn keep_beating(&mut self) {
        loop {
            sleep(INTERVAL).await;
            self.beat().await;
        }
    }

    pub async fn leave(self) {
        // If this fails, the others go by the silence.
        let _ = self.presence.leave(self.ledger).await;
    }
}
