//! Which installation our names on the broker belong to.
//!
//! AMQP cannot read an attribute back, but it refuses to declare an exchange again with another
//! `alternate-exchange`. So the mark is an unused exchange, with the id in that argument.

use std::time::Duration;

use lapin::{
    Connection, ErrorKind, ExchangeKind,
    options::ExchangeDeclareOptions,
    protocol::{AMQPErrorKind, AMQPSoftError},
    types::{AMQPValue, FieldTable},
};

use super::{Broker, BrokerError, SETUP_TIMEOUT, within};
use crate::{
    config::ConfigError,
    installation::{InstallationId, OtherInstallation, Ownership},
};

const START_LIMIT: Duration = Duration::from_secs(2);

impl Broker {
    /// From now on, this value and its clones open no channel on another installation's broker.
    pub fn belong_to(&self, ownership: Ownership) {
        *self.ownership.lock() = Some(ownership);
    }

    /// Connects only to check the mark, or to make it. False if the broker is away.
    pub async fn confirm(&self, ownership: Ownership) -> Result<bool, ConfigError> {
        let check = async {
            let connection = self.connect("installation check").await?;
            self.check_mark(&connection, ownership).await
        };
        match tokio::time::timeout(START_LIMIT, check).await {
            Ok(Err(error @ BrokerError::OtherInstallation(_))) => {
                Err(ConfigError::new("amqp_url", error.to_string()))
            }
            result => Ok(matches!(result, Ok(Ok(())))),
        }
    }

    pub(super) async fn check_mark(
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
                let id = AMQPValue::LongString(format!("{}.{id}", self.mark).into());
                arguments.insert("alternate-exchange".into(), id);
                let name = self.mark.as_str().into();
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
        match result.as_ref().err().and_then(refusal) {
            Some(AMQPSoftError::PRECONDITIONFAILED) => Err(OtherInstallation {
                leftovers: format!(
                    "the exchange {} and the queue {}",
                    self.mark, self.ledger_queue
                ),
            }
            .into()),
            // A user whose permissions name only the events and the queue goes without the mark.
            Some(AMQPSoftError::NOTFOUND | AMQPSoftError::ACCESSREFUSED) => Ok(()),
            _ => result,
        }
    }
}

fn refusal(error: &BrokerError) -> Option<&AMQPSoftError> {
    if let BrokerError::Amqp(error) = error
        && let ErrorKind::ProtocolError(error) = error.kind()
        && let AMQPErrorKind::Soft(refusal) = error.kind()
    {
        return Some(refusal);
    }
    None
}
