//! The relay publishes a partition's outbox in order, and releases replies on the broker's confirm.
//!
//! One log message is in flight at a time, and what is written meanwhile forms the next. After a
//! gap or any failure it starts again from the ledger's position; the ledger skips what it has.
//! While the broker is away the partition is degraded: replies go at once, up to the backlog bound.

mod events;
mod fence;
mod publisher;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use like_broker::BrokerError;
use like_redis::{Cursors, RedisConnection, State, StoreError};
use like_runtime::telemetry::Task;
use tokio::sync::watch;

use crate::{
    epoch::{BrokerLink, Epoch},
    outbox::SafeVersion,
};
pub use fence::Fencer;
use publisher::Publisher;

/// How long a read of an idle stream waits, and so the time between heartbeats.
const IDLE: Duration = Duration::from_millis(500);
/// After a failure the broker may have lost writes that it had confirmed. Fewer than this are sent
/// again at once. More would hold up new writes, so they wait until the ledger reports a gap.
const RESEND_LIMIT: i64 = 100_000;
/// A connection that was only reset is back within this time. Until then replies wait for the broker,
/// because whatever reset the connection may also have made Redis fail over.
const DEGRADE_AFTER: Duration = Duration::from_millis(1500);
const RETRY: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("RabbitMQ (amqp_url): {0}")]
    Broker(#[from] BrokerError),
}

/// What the relay announces in Redis, for the other instances and for the next relay.
#[derive(Clone, Copy, PartialEq)]
struct Progress {
    cursors: Cursors,
    /// Event messages refused since this relay started.
    refused: i64,
    degraded: bool,
}

pub struct Relay {
    pub epoch: Epoch,
    pub link: Arc<BrokerLink>,
    pub safe: SafeVersion,
    /// The name under which this instance holds the lease.
    pub instance: String,
}

/// The state of the publishing loop.
struct Publishing {
    connection: RedisConnection,
    progress: watch::Sender<Progress>,
    task: Task,
    /// The first failure since the last confirm.
    failing_since: Option<Instant>,
}

impl Relay {
    /// Continues from the progress that the previous relay left in `state`.
    pub async fn run(self, state: State) -> Result<(), StoreError> {
        let (progress, announcements) = watch::channel(Progress {
            cursors: Cursors {
                log: state.confirmed.max(self.epoch.position()),
                events: state.events,
            },
            refused: 0,
            degraded: state.degraded,
        });
        let subject = format!("partition {} is degraded", self.epoch.partition);
        let publishing = Publishing {
            connection: self.epoch.store.connection().await?,
            progress,
            task: Task::periodic("relay", subject),
            failing_since: None,
        };
        tokio::select! {
            result = self.keep_publishing(publishing) => result,
            result = self.announce(announcements) => result,
        }
    }

    async fn keep_publishing(&self, mut state: Publishing) -> Result<(), StoreError> {
        let mut from = state.progress.borrow().cursors;
        self.safe.raise(from.log);
        loop {
            let ended = self.publish(&mut state, from).await;
            let position = self.epoch.position();
            from = state.progress.borrow().cursors;
            if ended.is_ok() || from.log - position < RESEND_LIMIT {
                from.log = position;
            }
            let error = match ended {
                Ok(()) => continue,
                Err(RelayError::Store(error)) => return Err(error),
                Err(error) => error,
            };
            // The first retry is immediate, since it fixes a deleted queue or a closed channel.
            let is_first = state.failing_since.is_none();
            let since = *state.failing_since.get_or_insert_with(Instant::now);
            let has_lasted = since.elapsed() >= DEGRADE_AFTER
                || matches!(error, RelayError::Broker(BrokerError::Timeout));
            if has_lasted || !is_first {
                state.task.failed(error);
                let degraded = state.progress.borrow().degraded;
                if !degraded && has_lasted && self.may_degrade().await {
                    state.progress.send_modify(|now| now.degraded = true);
                }
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    /// Whether only the broker is away. If the ledger went away too, this instance may be cut off with
    /// a primary that is about to be replaced, even though its last poll is still fresh. Postgres may
    /// also come back a moment before the broker does, and before it shows that the epoch is closing.
    async fn may_degrade(&self) -> bool {
        let gate = &self.epoch.gate;
        let row = gate.fresh_partition(self.epoch.partition).await;
        row.is_some_and(|row| row.open && row.epoch == self.epoch.id) && !gate.was_cut_off()
    }

    /// Publishes on one channel. Returns `Ok` when it has to start again from the ledger's position.
    async fn publish(&self, state: &mut Publishing, from: Cursors) -> Result<(), RelayError> {
        let epoch = &self.epoch;
        let mut publisher = Publisher::open(&self.link, epoch.partition, epoch.id, from).await?;
        loop {
            let records = publisher.read(&mut state.connection, IDLE).await?;
            // With no records this is a heartbeat, by which the ledger notices a gap at the tail.
            let unapplied = epoch.position() < publisher.cursors().log;
            if !records.is_empty() || unapplied || state.progress.borrow().degraded {
                publisher.send(records).await?;
                state.failing_since = None;
            }
            let answers = publisher.answers()?;
            if !unapplied {
                state.failing_since = None;
            }
            self.safe.raise(publisher.cursors().log);
            state.progress.send_if_modified(|progress| {
                let next = Progress {
                    cursors: publisher.cursors(),
                    refused: progress.refused + answers.refused,
                    degraded: progress.degraded && !publisher.outbox.has_caught_up,
                };
                std::mem::replace(progress, next) != next
            });
            state.task.progressed();
            let row = epoch.gate.partition(epoch.partition);
            let has_gap = row.is_some_and(|row| row.gap_run == Some(publisher.run));
            if answers.needs_new_channel || has_gap {
                return Ok(());
            }
        }
    }

    /// Writes the progress to Redis. This runs concurrently, so that publishing never waits for it.
    async fn announce(&self, mut progress: watch::Receiver<Progress>) -> Result<(), StoreError> {
        let mut connection = self.epoch.store.connection().await?;
        let mut announced = 0;
        loop {
            let now = *progress.borrow_and_update();
            let refused = now.refused - std::mem::replace(&mut announced, now.refused);
            connection
                .announce(now.cursors, refused, !now.degraded)
                .await?;
            if now.degraded {
                self.safe.raise(connection.degrade(&self.instance).await?);
            }
            if progress.changed().await.is_err() {
                return Ok(());
            }
        }
    }
}

/// On an instance that does not hold the lease, raises `safe` as the relay announces its progress.
pub async fn follow(epoch: Epoch, safe: SafeVersion) -> Result<(), StoreError> {
    let mut connection = epoch.store.connection().await?;
    let mut announced = 0;
    loop {
        announced = connection.safe(announced, IDLE).await?.unwrap_or(announced);
        safe.raise(announced);
    }
}
