//! Connections to RabbitMQ, and the exchange and queue that the service owns there.

mod broker;
mod declare;
mod error;
mod hosts;
mod owner;
mod refusals;
mod replicas;

pub use broker::Broker;
pub use error::{BrokerError, accepted, within};
pub use refusals::Refusals;
