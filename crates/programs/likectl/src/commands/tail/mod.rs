//! Prints events as they pass, through a bounded queue that cannot slow the service down.

mod lines;
mod pattern;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::StreamExt;
use lapin::{
    Connection, Consumer,
    options::QueueDeclareOptions,
    types::{AMQPValue, FieldTable},
};
use like_broker::{Broker, BrokerError, within};

use crate::{
    console::{self, Console},
    target::Target,
};

const QUEUE_MAX_BYTES: i32 = 8 << 20;
/// The broker spends more on a small message than its body.
const QUEUE_MAX_MESSAGES: i32 = 10_000;
/// Unacknowledged messages are outside the queue's limits, so they need their own.
const PREFETCH: u16 = 16;
const CALL_LIMIT: Duration = Duration::from_secs(10);
const LOST: &str = "lost the connection to RabbitMQ";

#[derive(clap::Args)]
pub struct Args {
    /// Which events, as KIND.ACTION.changed or KIND.ACTION.count. `*` stands for one word, and `#`
    /// for any number.
    #[arg(default_value = "#")]
    pattern: String,
}

pub async fn run(args: Args, target: &Target, console: &Console) -> Result<bool> {
    let (config, pattern) = (target.config()?, args.pattern);
    let actions: Vec<_> = config.actions().map(|one| one.name.as_str()).collect();
    pattern::check(&pattern, &actions)?;

    let broker = Broker::new(&config)?;
    let connection = broker.connect("likectl tail").await;
    let connection = connection.context("check RabbitMQ and amqp_url")?;
    let exchange = &broker.exchange;
    let queue = format!("{}.tail.{}", config.namespace, uuid::Uuid::new_v4());
    let messages = subscribe(&connection, exchange, &pattern, &queue).await;
    let mut messages = messages.with_context(|| {
        format!("cannot subscribe to {exchange}; check `namespace`, and that the service has run")
    })?;
    eprintln!("Showing {pattern} through the queue {queue}. A slow reader misses events.");

    while let Some(message) = messages.next().await {
        let message = message.map_err(BrokerError::Amqp).context(LOST)?;
        let key = message.routing_key.as_str();
        match lines::of(key, &message.data, console.json) {
            Ok(text) => {
                // On another thread, or a reader that pauses would stop the heartbeats too.
                let print = tokio::task::spawn_blocking(move || console::print(&text));
                if !print.await?? {
                    let _ = within(CALL_LIMIT, connection.close(200, "done".into())).await;
                    return Ok(true);
                }
            }
            Err(error) => eprintln!("skipped a message for {key:?} that is not JSON: {error}"),
        }
        let ack = within(CALL_LIMIT, message.ack(Default::default()));
        ack.await.context(LOST)?;
    }
    bail!("RabbitMQ ended the subscription")
}

/// The queue goes with the connection. When it is full it drops its oldest events, since a queue
/// that refuses new ones would count against the service.
async fn subscribe(
    connection: &Connection,
    exchange: &str,
    pattern: &str,
    queue: &str,
) -> Result<Consumer, BrokerError> {
    let mut bounds = FieldTable::default();
    for (name, value) in [
        ("x-max-length-bytes", AMQPValue::LongInt(QUEUE_MAX_BYTES)),
        ("x-max-length", AMQPValue::LongInt(QUEUE_MAX_MESSAGES)),
        ("x-overflow", AMQPValue::LongString("drop-head".into())),
    ] {
        bounds.insert(name.into(), value);
    }
    let none = FieldTable::default;
    within(CALL_LIMIT, async {
        let channel = connection.create_channel().await?;
        channel.basic_qos(PREFETCH, Default::default()).await?;
        channel
            .queue_declare(queue.into(), QueueDeclareOptions::exclusive(), bounds)
            .await?;
        let (exchange, pattern) = (exchange.into(), pattern.into());
        channel
            .queue_bind(queue.into(), exchange, pattern, Default::default(), none())
            .await?;
        channel
            .basic_consume(queue.into(), "".into(), Default::default(), none())
            .await
    })
    .await
}
