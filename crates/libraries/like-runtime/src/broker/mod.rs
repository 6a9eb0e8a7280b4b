//! Connections to RabbitMQ, and the exchange and queue that the service owns there.

mod hosts;
mod owner;
mod refusals;
mod replicas;

use std::{sync::Arc, time::Duration};

use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ExchangeKind, PublisherConfirm,
    options::{BasicPublishOptions, ExchangeDeclareOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};
use like_core::Message;
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use self::hosts::Hosts;
pub use self::refusals::Refusals;
use crate::{
    config::{Config, ConfigError},
    installation::{OtherInstallation, Ownership},
};

const SETUP_TIMEOUT: Duration = Duration::from_secs(5);
const QUEUE_MAX_BYTES: i64 = 1 << 30;
/// RabbitMQ 4 drops a message after 20 deliveries by default, and with no limit RabbitMQ 3 may
/// requeue it out of order.
const DELIVERY_LIMIT: i64 = 1_000_000_000;
const PERSISTENT: u8 = 2;

#[derive(Debug, thiserror::Error)]
pub enum BrokerError {
    #[error("{0}")]
    Amqp(lapin::Error),
    #[error("RabbitMQ did not answer in time")]
    Timeout,
    #[error("RabbitMQ refused a message")]
    Refused,
    #[error("the ledger queue does not exist")]
    Unroutable,
    #[error(transparent)]
    OtherInstallation(#[from] OtherInstallation),
    #[error("no host takes a connection ({0})")]
    NoHost(String),
    #[error(
        "the ledger queue is not created until {needed} of the hosts are in one cluster, so that \
         it gets its replicas ({absent})"
    )]
    TooFewNodes { needed: usize, absent: String },
}

/// Bounds a call to the broker.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = lapin::Result<T>>,
) -> Result<T, BrokerError> {
    match tokio::time::timeout(limit, call).await {
        Ok(result) => result.map_err(BrokerError::Amqp),
        Err(_) => Err(BrokerError::Timeout),
    }
}

/// Only a plain ack is success: a returned message is acked too.
pub fn accepted(confirmation: Confirmation) -> Result<(), BrokerError> {
    match confirmation {
        Confirmation::Ack(None) => Ok(()),
        Confirmation::Ack(Some(_)) | Confirmation::Nack(Some(_)) => Err(BrokerError::Unroutable),
        Confirmation::Nack(None) | Confirmation::NotRequested => Err(BrokerError::Refused),
    }
}

/// Where the broker is, and our names on it.
#[derive(Clone)]
pub struct Broker {
    hosts: Arc<Hosts>,
    pub exchange: String,
    pub ledger_queue: String,
    /// The exchange that says whose these names are.
    mark: String,
    ownership: Arc<Mutex<Option<Ownership>>>,
}

impl Broker {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        // The parser's own message may quote the URL, password included.
        let mut hosts = Hosts::parse(config.amqp_url()?.expose_secret()).ok_or_else(|| {
            ConfigError::new(
                "amqp_url",
                "must look like amqp://user:password@host:5672/%2f, or name each node of a \
                 cluster once, as in amqp://user:password@one:5672,two:5672,three:5672/%2f",
            )
        })?;
        hosts.ca = config.private_ca()?;
        Ok(Self {
            hosts: Arc::new(hosts),
            exchange: format!("{}.events", config.namespace),
            ledger_queue: format!("{}.ledger", config.namespace),
            mark: format!("{}.installation", config.namespace),
            ownership: Arc::default(),
        })
    }

    pub async fn connect(&self, name: &str) -> Result<Connection, BrokerError> {
        self.hosts.connect(name).await
    }

    /// Opens a channel with publisher confirms, and declares the exchange and the ledger queue.
    pub async fn channel(&self, connection: &Connection) -> Result<Channel, BrokerError> {
        let ownership = *self.ownership.lock();
        if let Some(ownership) = ownership {
            self.check_mark(connection, ownership).await?;
        }
        if self.has_several_hosts() {
            self.create_replicated_queue(connection).await?;
        }
        within(SETUP_TIMEOUT, async {
            let channel = connection.create_channel().await?;
            channel.confirm_select(Default::default()).await?;
            let durable = ExchangeDeclareOptions {
                durable: true,
                ..Default::default()
            };
            let exchange = self.exchange.as_str().into();
            channel
                .exchange_declare(
                    exchange,
                    ExchangeKind::Topic,
                    durable,
                    FieldTable::default(),
                )
                .await?;
            let queue = self.ledger_queue.as_str().into();
            channel
                .queue_declare(
                    queue,
                    QueueDeclareOptions::durable(),
                    ledger_queue_arguments(),
                )
                .await?;
            Ok(channel)
        })
        .await
    }

    pub async fn send_to_ledger(
        &self,
        channel: &Channel,
        message: &Message,
    ) -> lapin::Result<PublisherConfirm> {
        let mandatory = BasicPublishOptions {
            mandatory: true,
            ..Default::default()
        };
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        let queue = self.ledger_queue.as_str().into();
        channel
            .basic_publish(
                "".into(),
                queue,
                mandatory,
                &like_core::encode(message),
                properties,
            )
            .await
    }

    pub async fn send_event(
        &self,
        channel: &Channel,
        routing_key: &str,
        json: &[u8],
    ) -> lapin::Result<PublisherConfirm> {
        let properties = BasicProperties::default()
            .with_delivery_mode(PERSISTENT)
            .with_content_type("application/json".into());
        let exchange = self.exchange.as_str().into();
        channel
            .basic_publish(
                exchange,
                routing_key.into(),
                Default::default(),
                json,
                properties,
            )
            .await
    }
}

fn ledger_queue_arguments() -> FieldTable {
    let mut arguments = FieldTable::default();
    for (name, value) in [
        ("x-queue-type", AMQPValue::LongString("quorum".into())),
        ("x-single-active-consumer", AMQPValue::Boolean(true)),
        ("x-overflow", AMQPValue::LongString("reject-publish".into())),
        (
            "x-max-length-bytes",
            AMQPValue::LongLongInt(QUEUE_MAX_BYTES),
        ),
        ("x-delivery-limit", AMQPValue::LongLongInt(DELIVERY_LIMIT)),
    ] {
        arguments.insert(name.into(), value);
    }
    arguments
}
