use std::time::Duration;

use lapin::{
    Confirmation, ErrorKind,
    protocol::{AMQPErrorKind, AMQPSoftError},
};
use like_runtime::installation::OtherInstallation;

/// The time limit for connecting, and for declaring exchanges and queues.
pub(crate) const SETUP_TIMEOUT: Duration = Duration::from_secs(5);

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
    /// There is no connection at the moment, for this reason.
    #[error("{0}")]
    Disconnected(String),
    #[error(
        "the ledger queue is not created until {needed} of the hosts are in one cluster, so that \
         it gets its replicas ({absent})"
    )]
    TooFewNodes { needed: usize, absent: String },
}

impl BrokerError {
    /// The code with which RabbitMQ refused a call and closed its channel, if it did.
    pub(crate) fn refusal(&self) -> Option<&AMQPSoftError> {
        if let Self::Amqp(error) = self
            && let ErrorKind::ProtocolError(error) = error.kind()
            && let AMQPErrorKind::Soft(refusal) = error.kind()
        {
            return Some(refusal);
        }
        None
    }
}

/// Gives a call to the broker a time limit.
pub async fn within<T>(
    limit: Duration,
    call: impl Future<Output = lapin::Result<T>>,
) -> Result<T, BrokerError> {
    match tokio::time::timeout(limit, call).await {
        Ok(result) => result.map_err(BrokerError::Amqp),
        Err(_) => Err(BrokerError::Timeout),
    }
}

/// Only a plain ack is success, because RabbitMQ also acks a message that it could not route.
pub fn accepted(confirmation: Confirmation) -> Result<(), BrokerError> {
    match confirmation {
        Confirmation::Ack(None) => Ok(()),
        Confirmation::Ack(Some(_)) | Confirmation::Nack(Some(_)) => Err(BrokerError::Unroutable),
        Confirmation::Nack(None) | Confirmation::NotRequested => Err(BrokerError::Refused),
    }
}
