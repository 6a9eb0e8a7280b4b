use std::sync::Arc;

use lapin::{
    BasicProperties, Channel, Connection, ExchangeKind, PublisherConfirm,
    options::{BasicPublishOptions, ExchangeDeclareOptions},
};
use like_core::Message;
use like_runtime::{Config, config::ConfigError, installation::Ownership};
use parking_lot::Mutex;
use secrecy::ExposeSecret;

use crate::{BrokerError, declare, error::SETUP_TIMEOUT, hosts::Hosts, within};

const PERSISTENT: u8 = 2;

/// The broker's hosts, and the names of the service's exchanges and queue there.
#[derive(Clone)]
pub struct Broker {
    pub(crate) hosts: Arc<Hosts>,
    pub exchange: String,
    pub ledger_queue: String,
    /// The exchange that records which installation uses these names.
    pub(crate) owner_exchange: String,
    pub(crate) ownership: Arc<Mutex<Option<Ownership>>>,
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
            owner_exchange: format!("{}.installation", config.namespace),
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
            self.check_owner(connection, ownership).await?;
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
            declare::exchange(&channel, &self.exchange, ExchangeKind::Topic, durable).await?;
            // In a cluster this could create a queue that has just been deleted, without the check
            // for replicas.
            if !self.has_several_hosts() {
                declare::ledger_queue(&channel, &self.ledger_queue).await?;
            }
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
        let body = like_core::encode(message);
        let publish = channel.basic_publish("".into(), queue, mandatory, &body, properties);
        publish.await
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
        let (exchange, key) = (self.exchange.as_str().into(), routing_key.into());
        let publish = channel.basic_publish(exchange, key, Default::default(), json, properties);
        publish.await
    }
}
