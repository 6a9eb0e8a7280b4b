//! From the ledger queue to the ledger, many messages to a transaction.
//!
//! A message is acked only after its commit, and is never rejected: while Postgres is away the
//! batch in hand is tried again, so the queue keeps its order.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use futures_util::{FutureExt, StreamExt};
use lapin::{Connection, Consumer, message::Delivery, options::BasicAckOptions};
use like_broker::{Broker, within};
use like_core::Message;
use like_ledger::Ledger;
use like_runtime::telemetry::{Alarm, Task};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{metrics::METRICS, writer::Writer};

const PREFETCH: u16 = 512;
/// A batch that reaches either size is applied at once.
const BATCH_MESSAGES: usize = PREFETCH as usize / 2;
const BATCH_BYTES: usize = 1 << 20;
/// The time between two transactions while messages keep coming. Larger ones merge more writes to
/// the same item.
const PACE: Duration = Duration::from_millis(250);
/// After a lull this long there is nothing to wait for.
const LULL: Duration = Duration::from_millis(20);
/// After this long without a message, a consumer connects again. When its queue is deleted and made
/// again at once, a subscription can get no cancel and go on taking messages that never arrive.
/// From here that looks the same as an idle queue, or as being the standby.
const SILENCE: Duration = Duration::from_secs(8);
const BROKER_LIMIT: Duration = Duration::from_secs(5);
/// Another consumer may reach the ledger when this one cannot.
const GIVE_WAY_AFTER: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(250);

pub struct Intake {
    pub broker: Broker,
    pub ledger: Ledger,
    /// Signals each commit to the sinks: true if a lull followed its messages.
    pub applied: watch::Sender<bool>,
    pub ready: watch::Sender<bool>,
    pub stop: CancellationToken,
}

/// What outlasts a session, of which an outage has many.
struct Lasting {
    reading: Task,
    writer: Writer,
    unreadable: Alarm,
}

impl Intake {
    pub async fn run(self) {
        let mut lasting = Lasting {
            reading: Task::periodic("ledger-queue", "reading the ledger queue (amqp_url)"),
            writer: Writer::new(self.ledger.clone()),
            unreadable: Alarm::new("a message in the ledger queue was set aside"),
        };
        while !self.stop.is_cancelled() {
            if let Err(error) = self.session(&mut lasting).await {
                lasting.reading.failed(error);
                sleep(RETRY).await;
            }
        }
    }

    async fn session(&self, lasting: &mut Lasting) -> anyhow::Result<()> {
        let connect = self.broker.connect("counter-consumer ledger");
        let Some(connection) = self.stop.run_until_cancelled(connect).await.transpose()? else {
            return Ok(());
        };
        let subscribe = self.subscribe(&connection);
        let (result, _deliveries) = match self.stop.run_until_cancelled(subscribe).await {
            Some(Ok(mut deliveries)) => {
                lasting.reading.idle();
                self.ready.send_replace(true);
                let result = self.consume(&connection, &mut deliveries, lasting).await;
                (result, Some(deliveries))
            }
            Some(Err(error)) => (Err(error), None),
            None => (Ok(()), None),
        };
        // Every session ends here. A subscription that the broker answers after we gave up would
        // keep a connection that was only dropped, and stay the queue's one active consumer.
        //
        // Closing returns what is unacked to the front of the queue before the next consumer takes
        // over. Cancelling the subscription first would let that consumer pass those messages.
        let _ = within(Duration::from_secs(1), connection.close(200, "".into())).await;
        result
    }

    async fn subscribe(&self, connection: &Connection) -> anyhow::Result<Consumer> {
        let channel = self.broker.channel(connection).await?;
        within(
            BROKER_LIMIT,
            channel.basic_qos(PREFETCH, Default::default()),
        )
        .await?;
        let queue = self.broker.ledger_queue.as_str().into();
        let consume =
            channel.basic_consume(queue, "".into(), Default::default(), Default::default());
        Ok(within(BROKER_LIMIT, consume).await?)
    }

    async fn consume(
        &self,
        connection: &Connection,
        deliveries: &mut Consumer,
        lasting: &mut Lasting,
    ) -> anyhow::Result<()> {
        let mut not_before = Instant::now();
        while let Some(batch) = self
            .stop
            .run_until_cancelled(next_batch(deliveries, not_before))
            .await
        {
            let (batch, lull) = batch?;
            let Some(last) = batch.last() else {
                break;
            };
            not_before = Instant::now() + PACE;
            lasting.reading.progressed();
            let (mut messages, mut unreadable) = (Vec::new(), Vec::new());
            for delivery in &batch {
                match Message::read(&delivery.data) {
                    Ok(message) => messages.push(message),
                    Err(reason) => unreadable.push((&delivery.data, reason)),
                }
            }
            while !messages.is_empty() {
                if !self.apply_some(connection, &mut messages, lasting).await? {
                    return Ok(());
                }
                self.applied.send_replace(lull && messages.is_empty());
            }
            // If one of these held writes, the ledger sees a gap and the relay sends them again.
            for (body, reason) in unreadable {
                let set_aside = self.ledger.set_aside(body, &reason.to_string()).await;
                set_aside.context("setting a message aside (database_url)")?;
                METRICS.set_aside.inc();
                lasting.unreadable.raise(reason);
            }
            within(BROKER_LIMIT, last.ack(BasicAckOptions { multiple: true })).await?;
        }
        Ok(())
    }

    /// Tries until one transaction has committed. False if the process is to stop instead.
    async fn apply_some(
        &self,
        connection: &Connection,
        messages: &mut Vec<Message>,
        lasting: &mut Lasting,
    ) -> anyhow::Result<bool> {
        let started = Instant::now();
        while !self.stop.is_cancelled() {
            let result = lasting.writer.apply_some(messages).await;
            lasting.reading.progressed();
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

/// Waits for a message, and takes those that follow it until the batch is due or full, or there is
/// a lull. True for a lull. The batch is empty after a long silence.
async fn next_batch(
    deliveries: &mut Consumer,
    due: Instant,
) -> anyhow::Result<(Vec<Delivery>, bool)> {
    let mut batch = Vec::new();
    let mut bytes = 0;
    let mut next = timeout(SILENCE, deliveries.next()).await.ok();
    while let Some(delivery) = next {
        let delivery =
            delivery.context("the ledger queue was deleted or the connection closed")??;
        bytes += delivery.data.len();
        batch.push(delivery);
        if batch.len() >= BATCH_MESSAGES || bytes >= BATCH_BYTES {
            return Ok((batch, false));
        }
        next = match deliveries.next().now_or_never() {
            None if Instant::now() >= due && batch.len() > 1 => return Ok((batch, false)),
            None => timeout(LULL, deliveries.next()).await.ok(),
            waiting => waiting,
        };
    }
    Ok((batch, true))
}
