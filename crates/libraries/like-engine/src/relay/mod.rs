//! The relay publishes a partition's outbox in order, and releases replies on the broker's confirm.
//!
//! One log message is in flight at a time, and what is written meanwhile forms the next. After a
//! gap or any failure it starts again from the ledger's position; the ledger skips what it has.
//! While the broker is away the partition is degraded: replies go at once, up to the backlog bound.

mod events;
mod handover;
mod link;
mod margin;
mod publisher;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use like_redis::{Cursors, Record, Session, State, StoreError};
use like_runtime::{broker::BrokerError, telemetry::Task};
use tokio::{sync::watch, time::timeout};

pub use handover::Handover;
pub use link::{Link, LinkState};
pub use margin::{Margin, Poll};
pub use publisher::Publisher;

use crate::serving::Serving;

/// How long a read of an idle stream waits, and so the time between heartbeats.
const IDLE: Duration = Duration::from_millis(500);
/// How long a relay that knows of no other instance waits for this one's next batch, before it
/// looks for anyone's.
const OWN_WAIT: Duration = Duration::from_millis(5);
/// With no other instance waiting, progress only tells the next relay where to start.
const UNFOLLOWED_PACE: Duration = Duration::from_millis(20);
const RESEND_UNASKED: i64 = 100_000;
/// A connection that was only reset is back before this. Until then replies wait for the broker, since
/// whatever reset it may also have had Redis fail over.
const DEGRADE_AFTER: Duration = Duration::from_millis(1500);
const RETRY: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("RabbitMQ (amqp_url): {0}")]
    Broker(#[from] BrokerError),
    #[error("RabbitMQ (amqp_url): {0}")]
    Away(String),
}

/// What the relay has to tell Redis.
#[derive(Clone, Copy, Default, PartialEq)]
struct Progress {
    cursors: Cursors,
    /// Event messages refused since this relay started.
    refused: i64,
    degraded: bool,
}

struct Relay<'a> {
    serving: &'a Serving,
    session: Session,
    progress: watch::Sender<Progress>,
    task: Task,
    /// The first failure since the last confirm.
    failing_since: Option<Instant>,
}

pub async fn relay(serving: Arc<Serving>, state: State) -> Result<(), StoreError> {
    let progress = watch::Sender::new(Progress {
        cursors: Cursors {
            log: state.confirmed.max(serving.position()),
            events: state.events,
        },
        refused: 0,
        degraded: state.degraded,
    });
    let announce = announce(&serving, progress.subscribe());
    let relay = Relay {
        serving: &serving,
        session: serving.store.session().await?,
        progress,
        task: Task::periodic(
            "relay",
            format!("partition {} is degraded", serving.partition),
        ),
        failing_since: None,
    };
    tokio::select! {
        result = relay.run() => result,
        result = announce => result,
    }
}

impl Relay<'_> {
    async fn run(mut self) -> Result<(), StoreError> {
        let mut from = self.progress.borrow().cursors;
        self.serving.release(from.log);
        loop {
            let ended = self.publish(from).await;
            // After a failure the broker may have lost what it confirmed. That is sent again at
            // once only if it is little, since new writes wait behind it; else a gap will tell.
            let position = self.serving.position();
            from = self.progress.borrow().cursors;
            if ended.is_ok() || from.log - position < RESEND_UNASKED {
                from.log = position;
            }
            match ended {
                Ok(()) => {}
                Err(Fault::Store(error)) => return Err(error),
                Err(fault) => {
                    // A deleted queue or a closed channel is mended by the very next try.
                    let is_first = self.failing_since.is_none();
                    let since = *self.failing_since.get_or_insert_with(Instant::now);
                    let has_lasted = since.elapsed() >= DEGRADE_AFTER
                        || matches!(fault, Fault::Broker(BrokerError::Timeout));
                    if has_lasted || !is_first {
                        self.task.failed(fault);
                        let degraded = self.progress.borrow().degraded;
                        if !degraded && has_lasted && self.may_degrade().await {
                            self.progress
                                .send_modify(|progress| progress.degraded = true);
                        }
                        tokio::time::sleep(RETRY).await;
                    }
                }
            }
        }
    }

    /// Whether it is only the broker that is away. If the ledger went with it, this instance may be
    /// cut off with a primary that is about to be replaced, while its last poll is still fresh,
    /// or Postgres may be back a moment before the broker and before it shows the epoch closing.
    async fn may_degrade(&self) -> bool {
        let Serving {
            instance,
            partition,
            epoch,
            ..
        } = self.serving;
        let row = instance.gate.partition_now(*partition).await;
        row.is_some_and(|row| row.open && row.epoch == *epoch) && !instance.gate.was_cut_off()
    }

    /// The next records to send. There are none after an idle while.
    async fn next(&mut self, publisher: &mut Publisher) -> Result<Vec<Record>, StoreError> {
        if publisher.has_caught_up() && !self.serving.is_followed() {
            let own = timeout(OWN_WAIT, self.serving.handover.after(publisher.sent()));
            if let Ok(Some(records)) = own.await {
                return Ok(records);
            }
        }
        publisher.read(&mut self.session, IDLE).await
    }

    /// One run of sending. It ends without a fault when it has to start over.
    async fn publish(&mut self, from: Cursors) -> Result<(), Fault> {
        let Serving {
            instance,
            partition,
            epoch,
            ..
        } = self.serving;
        let mut publisher = Publisher::open(&instance.link, *partition, *epoch, from).await?;
        loop {
            let records = self.next(&mut publisher).await?;
            // With no records this is a heartbeat, by which the ledger notices a gap at the tail.
            let unapplied = self.serving.position() < publisher.cursors().log;
            if !records.is_empty() || unapplied || self.progress.borrow().degraded {
                publisher.send(records).await?;
                self.failing_since = None;
            }
            let answers = publisher.answers()?;
            if !unapplied {
                self.failing_since = None;
            }
            self.serving.release(publisher.cursors().log);
            self.progress.send_if_modified(|progress| {
                let next = Progress {
                    cursors: publisher.cursors(),
                    refused: progress.refused + answers.refused,
                    degraded: progress.degraded && !publisher.has_caught_up(),
                };
                std::mem::replace(progress, next) != next
            });
            self.task.progressed();
            let row = instance.gate.partition(*partition);
            if answers.needs_new_channel
                || row.is_some_and(|row| row.gap_run == Some(publisher.run()))
            {
                return Ok(());
            }
        }
    }
}

/// Writes the relay's progress to Redis, beside the relay so that it never waits for this.
async fn announce(
    serving: &Serving,
    mut progress: watch::Receiver<Progress>,
) -> Result<(), StoreError> {
    let mut session = serving.store.session().await?;
    let mut refused = 0;
    loop {
        let now = *progress.borrow_and_update();
        session
            .announce(now.cursors, now.refused - refused, !now.degraded)
            .await?;
        refused = now.refused;
        if now.degraded {
            serving.release(session.degrade(&serving.instance.id).await?);
        }
        if !serving.is_followed() {
            tokio::time::sleep(UNFOLLOWED_PACE).await;
        }
        if progress.changed().await.is_err() {
            return Ok(());
        }
    }
}

/// Releases this instance's replies as another's relay announces them safe.
pub async fn follow(serving: Arc<Serving>) -> Result<(), StoreError> {
    let mut session = serving.store.session().await?;
    let mut safe = 0;
    loop {
        safe = session.safe(safe, IDLE).await?.unwrap_or(safe);
        serving.release(safe);
    }
}
