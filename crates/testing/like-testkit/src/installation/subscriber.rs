//! A business service that listens to the events.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use lapin::options::{BasicConsumeOptions, ExchangeDeclareOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Connection, ConnectionProperties, Consumer, ExchangeKind};
use serde_json::Value;
use tokio::task::JoinHandle;

/// One message from the events exchange.
#[derive(Clone, Debug)]
pub struct Event {
    pub routing_key: String,
    pub properties: BasicProperties,
    pub body: Value,
    pub received: Instant,
}

/// Collects events from a durable queue of its own. After an outage it connects and binds again.
pub struct Subscriber {
    events: Arc<Mutex<Vec<Event>>>,
    task: JoinHandle<()>,
}

impl Subscriber {
    /// Returns once the queue is bound to `exchange` with `pattern`.
    pub async fn start(amqp_url: &str, exchange: &str, pattern: &str) -> Self {
        Self::start_with(amqp_url, exchange, pattern, FieldTable::default()).await
    }

    /// Like [`Subscriber::start`], with a queue that outlives any one node of a cluster.
    pub async fn start_replicated(amqp_url: &str, exchange: &str, pattern: &str) -> Self {
        let mut quorum = FieldTable::default();
        quorum.insert(
            "x-queue-type".into(),
            AMQPValue::LongString("quorum".into()),
        );
        Self::start_with(amqp_url, exchange, pattern, quorum).await
    }

    async fn start_with(
        amqp_url: &str,
        exchange: &str,
        pattern: &str,
        arguments: FieldTable,
    ) -> Self {
        let binding = Binding {
            arguments,
            amqp_url: amqp_url.to_owned(),
            exchange: exchange.to_owned(),
            pattern: pattern.to_owned(),
            queue: format!("subscriber.{}", uuid::Uuid::new_v4()),
        };
        let mut subscription = Ok(binding.subscribe().await.expect("cannot subscribe"));
        let events = Arc::<Mutex<Vec<Event>>>::default();
        let received = events.clone();
        let task = tokio::spawn(async move {
            loop {
                if let Ok((_connection, consumer)) = subscription {
                    collect(consumer, &received).await;
                }
                tokio::time::sleep(Duration::from_millis(100)).await;
                subscription = binding.subscribe().await;
            }
        });
        Self { events, task }
    }

    /// Every message so far, in order of arrival.
    pub fn events(&self) -> Vec<Event> {
        self.events.lock().unwrap().clone()
    }

    /// Like [`Subscriber::events`], but forgets them, so that a long run needs little memory.
    pub fn take(&self) -> Vec<Event> {
        std::mem::take(&mut self.events.lock().unwrap())
    }

    /// The entries of every `.changed` event of `kind.action`, by version and without repeats.
    pub fn changes(&self, kind_action: &str) -> Vec<Value> {
        let mut changes = self.entries(&format!("{kind_action}.changed"), "changes");
        changes.sort_by_cached_key(|change| (change["version"].as_u64(), change.to_string()));
        changes.dedup();
        changes
    }

    /// Each item's count from the `.count` events of `kind.action`, as a subscriber is told to
    /// keep it: a version lower than one already seen is ignored.
    pub fn counts(&self, kind_action: &str) -> BTreeMap<String, u64> {
        let mut entries = self.entries(&format!("{kind_action}.count"), "counts");
        entries.sort_by_key(|entry| entry["version"].as_u64().unwrap());
        let count = |entry: &Value| {
            (
                entry["item"].as_str().unwrap().to_owned(),
                entry["count"].as_u64().unwrap(),
            )
        };
        entries.iter().map(count).collect()
    }

    fn entries(&self, routing_key: &str, field: &str) -> Vec<Value> {
        let events = self.events.lock().unwrap();
        let matching = events
            .iter()
            .filter(|event| event.routing_key == routing_key);
        matching
            .flat_map(|event| event.body[field].as_array().unwrap())
            .cloned()
            .collect()
    }
}

impl Drop for Subscriber {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Binding {
    amqp_url: String,
    exchange: String,
    pattern: String,
    queue: String,
    arguments: FieldTable,
}

impl Binding {
    async fn subscribe(&self) -> lapin::Result<(Connection, Consumer)> {
        let connection =
            Connection::connect(&self.amqp_url, ConnectionProperties::default()).await?;
        let channel = connection.create_channel().await?;
        let (exchange, queue) = (
            || self.exchange.as_str().into(),
            || self.queue.as_str().into(),
        );
        let none = FieldTable::default;
        let durable = ExchangeDeclareOptions {
            durable: true,
            ..Default::default()
        };
        channel
            .exchange_declare(exchange(), ExchangeKind::Topic, durable, none())
            .await?;
        channel
            .queue_declare(
                queue(),
                QueueDeclareOptions::durable(),
                self.arguments.clone(),
            )
            .await?;
        let pattern = self.pattern.as_str().into();
        channel
            .queue_bind(queue(), exchange(), pattern, Default::default(), none())
            .await?;
        let options = BasicConsumeOptions::default();
        let consumer = channel
            .basic_consume(queue(), "".into(), options, none())
            .await?;
        Ok((connection, consumer))
    }
}

async fn collect(mut consumer: Consumer, events: &Mutex<Vec<Event>>) {
    while let Some(Ok(delivery)) = consumer.next().await {
        events.lock().unwrap().push(Event {
            received: Instant::now(),
            routing_key: delivery.routing_key.to_string(),
            properties: delivery.properties.clone(),
            body: serde_json::from_slice(&delivery.data).unwrap_or_default(),
        });
        if delivery.ack(Default::default()).await.is_err() {
            return;
        }
    }
}
