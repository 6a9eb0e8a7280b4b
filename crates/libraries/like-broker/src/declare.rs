//! Declarations of queues and exchanges.

use lapin::{
    Channel, ExchangeKind,
    options::{ExchangeDeclareOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};

const QUEUE_MAX_BYTES: i64 = 1 << 30;
/// RabbitMQ 4 drops a message after 20 deliveries by default, and with no limit RabbitMQ 3 may
/// requeue it out of order.
const DELIVERY_LIMIT: i64 = 1_000_000_000;

pub(crate) async fn ledger_queue(channel: &Channel, name: &str) -> lapin::Result<()> {
    let mut arguments = FieldTable::default();
    let mut set = |name: &str, value| {
        arguments.insert(name.into(), value);
    };
    set("x-queue-type", AMQPValue::LongString("quorum".into()));
    set("x-single-active-consumer", AMQPValue::Boolean(true));
    set("x-overflow", AMQPValue::LongString("reject-publish".into()));
    set("x-max-length-bytes", QUEUE_MAX_BYTES.into());
    set("x-delivery-limit", DELIVERY_LIMIT.into());
    let declare = channel.queue_declare(name.into(), QueueDeclareOptions::durable(), arguments);
    declare.await.map(drop)
}

/// Declares an exchange that has no arguments.
pub(crate) async fn exchange(
    channel: &Channel,
    name: &str,
    kind: ExchangeKind,
    options: ExchangeDeclareOptions,
) -> lapin::Result<()> {
    let declare = channel.exchange_declare(name.into(), kind, options, FieldTable::default());
    declare.await
}
