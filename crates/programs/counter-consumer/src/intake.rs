//! Reads the ledger queue, and applies many messages in each transaction.
//!
//! A message is acked only after its commit, and is never rejected. While Postgres is away the same
//! batch is tried again, so the queue keeps its order.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::{FutureExt, StreamExt};
use lapin::{Connection, Consumer, message::Delivery, options::BasicAckOptions};
use like_broker::{Broker, within};
use like_core::Message;
use like_ledger::LedgerWriter;
use like_runtime::telemetry::{Alarm, Task};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{metrics::METRICS, writer::BatchWriter};

const PREFETCH: u16 = 512;
/// A batch that reaches either size is applied at once.
const BATCH_MESSAGES: usize = PREFETCH as usize / 2;
const BATCH_BYTES: usize = 1 << 20;
/// The time between two transactions under steady traffic. A larger batch merges more writes.
const INTERVAL: Duration = Duration::from_millis(250);
/// When no message arrives for this long, the batch is applied without waiting for the interval.
const PAUSE: Duration = Duration::from_millis(20);
/// After this long without a message, the consumer reconnects. If its queue is deleted and quickly
/// declared again, the subscription can stay open but deliver nothing, which looks like an idle queue.
const SILENCE: Duration = Duration::from_secs(8);
const BROKER_LIMIT: Duration = Duration::from_secs(5);
/// After failing for this long, the consumer leaves the queue to one that may reach the ledger.
const GIVE_WAY_AFTER: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(250);

/// Whether more messages were arriving when a batch ended.
#[derive(Clone, Copy, PartialEq)]
pub enum Traffic {
    Steady,
    Paused,
}

pub struct Intake {
    broker: Broker,
    writer: BatchWriter,
    /// Tells the sinks of each commit.
    pub commits: watch::Sender<Traffic>,
    stop: CancellationToken,
    task: Task,
    unreadable: Alarm,
}

impl Intake {
    pub fn new(broker: Broker, ledger: LedgerWriter, stop: CancellationToken) -> Self {
        Self {
            broker,
            writer: BatchWriter::new(ledger),
            commits: watch::Sender::new(Traffic::Steady),
            stop,
            task: Task::periodic("ledger-queue", "reading the ledger queue (amqp_url)"),
            unreadable: Alarm::new("a message in the ledger queue was set aside"),
        }
    }

    /// Sets `ready` once it has subscribed to the queue.
    pub async fn run(mut self, ready: &watch::Sender<bool>) {
        while !self.stop.is_cancelled() {
            if let Err(error) = self.connect_and_consume(ready).await {
                self.task.failed(error);
                sleep(RETRY).await;
            }
        }
    }

    async fn connect_and_consume(&mut self, ready: &watch::Sender<bool>) -> anyhow::Result<()> {
        let connect = self.broker.connect("counter-consumer ledger");
        let Some(connection) = self.stop.run_until_cancelled(connect).await.transpose()? else {
            return Ok(());
        };
        let subscribe = self.subscribe(&connection);
        let subscribed = self.stop.run_until_cancelled(subscribe).await;
        let (result, _deliveries) = match subscribed {
            Some(Ok(mut deliveries)) => {
                self.task.idle();
                ready.send_replace(true);
                let result = self.consume(&connection, &mut deliveries).await;
                (result, Some(deliveries))
            }
            Some(Err(error)) => (Err(error), None),
            None => (Ok(()), None),
        };
        // The connection must be closed, not just dropped. Otherwise a subscription that the broker
        // accepts after our timeout would keep it open, and remain the queue's one active consumer.
        //
        // It must also close before `_deliveries` is dropped. Closing requeues the unacked messages
        // at the front. Cancelling the subscription first would let the next consumer overtake them.
        let _ = within(Duration::from_secs(1), connection.close(200, "".into())).await;
        result
    }

    async fn subscribe(&self, connection: &Connection) -> anyhow::Result<Consumer> {
        let channel = self.broker.channel(connection).await?;
        let prefetch = channel.basic_qos(PREFETCH, Default::default());
        within(BROKER_LIMIT, prefetch).await?;
        let queue = self.broker.ledger_queue.as_str().into();
        let consume =
            channel.basic_consume(queue, "".into(), Default::default(), Default::default());
        Ok(within(BROKER_LIMIT, consume).await?)
    }

    async fn consume(
        &mut self,
        connection: &Connection,
        deliveries: &mut Consumer,
    ) -> anyhow::Result<()> {
        let mut not_before = Instant::now();
        let stop = self.stop.clone();
        while let Some(batch) = (stop.run_until_cancelled(next_batch(deliveries, not_before))).await
        {
            let (batch, traffic) = batch?;
            let Some(last) = batch.last() else {
                break;
            };
            not_before = Instant::now() + INTERVAL;
            self.task.progressed();
            let (mut messages, mut unreadable) = (Vec::new(), Vec::new());
            for delivery in &batch {
                match Message::read(&delivery.data) {
                    Ok(message) => messages.push(message),
                    Err(reason) => unreadable.push((&delivery.data, reason)),
                }
            }
            while !messages.is_empty() {
                if !self.apply_some(connection, &mut messages).await? {
                    return Ok(());
                }
                let is_last = messages.is_empty();
                (self.commits).send_replace(if is_last { traffic } else { Traffic::Steady });
            }
            // If one of these held writes, the ledger sees a gap and the relay sends them again.
            for (body, reason) in unreadable {
                let set_aside = self
                    .writer
                    .ledger
                    .set_aside(body, &reason.to_string())
                    .await;
                set_aside.context("setting a message aside (database_url)")?;
                METRICS.set_aside.inc();
                self.unreadable.raise(reason);
            }
            within(BROKER_LIMIT, last.ack(BasicAckOptions { multiple: true })).await?;
        }
        Ok(())
    }

    /// Retries until one transaction has committed. Returns false if the process stops first.
    async fn apply_some(
        &mut self,
        connection: &Connection,
        messages: &mut Vec<Message>,
    ) -> anyhow::Result<bool> {
        let started = Instant::now();
        while !self.stop.is_cancelled() {
            let result = self.writer.apply_some(messages).await;
            self.task.progressed();
            if result.is_ok() {
                return Ok(true);
            }
            if started.elapsed() >= GIVE_WAY_AFTER {
                bail!("leaving the queue to a consumer that can reach the ledger");
            }
            ensure!(connection.status().connected(), "the connection closed");
            self.stop.run_until_cancelled(sleep(RETRY)).await;
        }
        Ok(false)
    }
}

/// Waits for a message, and takes those that follow it until the batch is due or full, or the
/// traffic pauses. The batch is empty if nothing has arrived for `SILENCE`.
async fn next_batch(
    deliveries: &mut Consumer,
    due: Instant,
) -> anyhow::Result<(Vec<Delivery>, Traffic)> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    let mut next = timeout(SILENCE, deliveries.next()).await.ok();
    while let Some(delivery) = next {
        let delivery =
            delivery.context("the ledger queue was deleted or the connection closed")??;
        bytes += delivery.data.len();
        batch.push(delivery);
        if batch.len() >= BATCH_MESSAGES || bytes >= BATCH_BYTES {
            return Ok((batch, Traffic::Steady));
        }
        next = match deliveries.next().now_or_never() {
            None if Instant::now() >= due && batch.len() > 1 => {
                return Ok((batch, Traffic::Steady));
            }
            None => timeout(PAUSE, deliveries.next()).await.ok(),
            waiting => waiting,
        };
    }
    Ok((batch, Traffic::Paused))
}
