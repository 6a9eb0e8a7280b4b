use std::time::{Duration, Instant};

use anyhow::bail;
use futures_util::future::try_join_all;
use lapin::{Channel, Confirmation, Connection};
use like_broker::{Broker, BrokerError, Refusals, within};
use like_core::ActionName;
use like_events::{Count, Counts, Id, SCHEMA};
use like_ledger::RetryReason;
use tokio::sync::Mutex;

const COUNTS_PER_MESSAGE: usize = 1000;
const CONFIRM_LIMIT: Duration = Duration::from_secs(5);

/// Publishes `.count` events. It has its own connection, because a connection that RabbitMQ has
/// blocked for publishing could no longer ack the ledger queue's messages.
pub struct EventSink {
    broker: Broker,
    link: Mutex<Option<(Connection, Channel)>>,
    refusals: Mutex<Refusals>,
}

impl EventSink {
    pub fn new(broker: Broker) -> Self {
        Self {
            broker,
            link: Mutex::default(),
            refusals: Mutex::default(),
        }
    }

    pub async fn channel(&self) -> anyhow::Result<Channel> {
        let mut link = self.link.lock().await;
        match &*link {
            Some((connection, _))
                if connection.status().connected() && connection.status().blocked() =>
            {
                bail!("RabbitMQ blocks publishers; look for a memory or disk alarm")
            }
            Some((_, channel)) if channel.status().connected() => Ok(channel.clone()),
            _ => {
                *link = None;
                let connection = self.broker.connect("counter-consumer events").await?;
                let channel = self.broker.channel(&connection).await?;
                Ok(link.insert((connection, channel)).1.clone())
            }
        }
    }

    /// Returns the items that must be sent again.
    pub async fn publish(
        &self,
        action: &ActionName,
        counts: Vec<Count>,
    ) -> anyhow::Result<Vec<(Id, RetryReason)>> {
        let channel = self.channel().await?;
        let mut messages = Vec::new();
        for counts in counts.chunks(COUNTS_PER_MESSAGE) {
            let event = Counts {
                schema: SCHEMA,
                kind: action.kind().into(),
                action: action.action().into(),
                counts: counts.to_vec(),
            };
            messages.push((event.routing_key(), serde_json::to_vec(&event)?));
        }
        let publish = async {
            let mut confirms = Vec::new();
            for (routing_key, json) in &messages {
                confirms.push(self.broker.send_event(&channel, routing_key, json).await?);
            }
            try_join_all(confirms).await
        };
        let must_resend = match within(CONFIRM_LIMIT, publish).await {
            Ok(answers) if answers.iter().all(Confirmation::is_ack) => false,
            Ok(_) => self.refusals.lock().await.should_retry(Instant::now()),
            // The cause may be a single subscriber's queue.
            Err(BrokerError::Timeout) => true,
            Err(error) => return Err(error.into()),
        };
        if !must_resend {
            return Ok(Vec::new());
        }
        let mut link = self.link.lock().await;
        link.take_if(|(connection, _)| !connection.status().blocked());
        // These items are retried after the others, so healthy subscribers still get new counts.
        let waiting = counts
            .into_iter()
            .map(|count| (count.item, RetryReason::Waiting));
        Ok(waiting.collect())
    }
}
