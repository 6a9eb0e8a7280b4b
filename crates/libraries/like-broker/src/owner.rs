//! Records which installation owns the namespace on the broker.
//!
//! AMQP cannot read an attribute back, but it refuses to declare an exchange again with another
//! `alternate-exchange`. So the owner is recorded as an unused exchange, with its id in that argument.

use std::time::Duration;

use lapin::{
    Connection, ExchangeKind,
    options::ExchangeDeclareOptions,
    protocol::AMQPSoftError,
    types::{AMQPValue, FieldTable},
};
use like_runtime::{
    config::ConfigError,
    installation::{InstallationId, OtherInstallation, Ownership},
};

use crate::{Broker, BrokerError, error::SETUP_TIMEOUT, within};

const START_LIMIT: Duration = Duration::from_secs(2);

impl Broker {
    /// From now on, this value and its clones open no channel on another installation's broker.
    pub fn belong_to(&self, ownership: Ownership) {
        *self.ownership.lock() = Some(ownership);
    }

    /// Connects only to check or to record the owner. Returns false if the broker is unreachable.
    pub async fn confirm(&self, ownership: Ownership) -> Result<bool, ConfigError> {
        let check = async {
            let connection = self.connect("installation check").await?;
            self.check_owner(&connection, ownership).await
        };
        match tokio::time::timeout(START_LIMIT, check).await {
            Ok(Err(error @ BrokerError::OtherInstallation(_))) => {
                Err(ConfigError::new("amqp_url", error.to_string()))
            }
            result => Ok(matches!(result, Ok(Ok(())))),
        }
    }

    pub(crate) async fn check_owner(
        &self,
        connection: &Connection,
        ownership: Ownership,
    ) -> Result<(), BrokerError> {
        let declare = async {
            let channel = connection.create_channel().await?;
            let declare = async |id: InstallationId, passive| {
                let options = ExchangeDeclareOptions {
                    passive,
                    durable: true,
                    internal: true,
                    ..Default::default()
                };
                let mut arguments = FieldTable::default();
                let id = AMQPValue::LongString(format!("{}.{id}", self.owner_exchange).into());
                arguments.insert("alternate-exchange".into(), id);
                let name = self.owner_exchange.as_str().into();
                (channel.exchange_declare(name, ExchangeKind::Fanout, options, arguments)).await
            };
            match ownership {
                Ownership::Claim(id) => declare(id, false).await,
                Ownership::Verify(id) => {
                    declare(id, true).await?;
                    declare(id, false).await
                }
            }
        };
        let result = within(SETUP_TIMEOUT, declare).await;
        match result.as_ref().err().and_then(BrokerError::refusal) {
            Some(AMQPSoftError::PRECONDITIONFAILED) => Err(OtherInstallation {
                leftovers: format!(
                    "the exchange {} and the queue {}",
                    self.owner_exchange, self.ledger_queue
                ),
            }
            .into()),
            // No owner is recorded yet, or the user may only access the events and the queue.
            Some(AMQPSoftError::NOTFOUND | AMQPSoftError::ACCESSREFUSED) => Ok(()),
            _ => result,
        }
    }
}
