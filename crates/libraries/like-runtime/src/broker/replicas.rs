//! Gives the ledger queue its replicas, when `amqp_url` names the nodes of a cluster.
//!
//! RabbitMQ places a quorum queue's replicas when the queue is created, and AMQP can neither count
//! nor add them. So the queue is created only once enough of the hosts are in one cluster. An
//! exchange bound to the queue records that, and RabbitMQ deletes it with the queue.

use std::hash::{BuildHasher, RandomState};

use lapin::{
    Connection, ErrorKind, ExchangeKind,
    options::{ExchangeDeclareOptions, QueueDeclareOptions},
    protocol::{AMQPErrorKind, AMQPSoftError},
    types::{AMQPValue, FieldTable},
    uri::AMQPUri,
};
use tokio::task::JoinSet;

use super::{
    Broker, BrokerError, SETUP_TIMEOUT,
    hosts::{address, connect_to},
    ledger_queue_arguments, within,
};
use crate::config::PrivateCa;

/// How many replicas RabbitMQ gives a quorum queue by default.
const REPLICAS: usize = 3;
const PROBE_EXPIRES_MS: i64 = 10_000;

impl Broker {
    pub fn has_several_hosts(&self) -> bool {
        self.hosts.uris.len() > 1
    }

    /// What to tell the operator, if the ledger queue was not created on the whole cluster.
    pub async fn replica_problem(
        &self,
        connection: &Connection,
    ) -> Result<Option<String>, BrokerError> {
        if !self.has_several_hosts() {
            return Ok(None);
        }
        let look = async {
            let passive = ExchangeDeclareOptions {
                passive: true,
                ..Default::default()
            };
            let (channel, record) = (connection.create_channel().await?, self.record().into());
            channel
                .exchange_declare(record, ExchangeKind::Fanout, passive, FieldTable::default())
                .await
        };
        let queue = &self.ledger_queue;
        if exists(within(SETUP_TIMEOUT, look).await)? {
            return Ok(None);
        }
        Ok(exists(look_for_queue(connection, queue).await)?.then(|| {
            format!(
                "the queue {queue} was created before amqp_url named these hosts, so it may have \
                 only one replica. When every instance has this amqp_url and the status is \
                 settled, run `rabbitmqctl delete_queue {queue}`. The service creates it again \
                 with replicas, and loses nothing"
            )
        }))
    }

    /// Creates the ledger queue if it is missing, and fails if it would get too few replicas.
    pub(super) async fn create_replicated_queue(
        &self,
        connection: &Connection,
    ) -> Result<(), BrokerError> {
        if exists(look_for_queue(connection, &self.ledger_queue).await)? {
            return Ok(());
        }
        self.require_cluster(connection).await?;
        within(SETUP_TIMEOUT, async {
            let channel = connection.create_channel().await?;
            let (queue, record) = (|| self.ledger_queue.as_str().into(), self.record());
            let durable = QueueDeclareOptions::durable();
            channel
                .queue_declare(queue(), durable, ledger_queue_arguments())
                .await?;
            let options = ExchangeDeclareOptions {
                durable: true,
                auto_delete: true,
                internal: true,
                ..Default::default()
            };
            let (record, none) = (|| record.as_str().into(), FieldTable::default);
            channel
                .exchange_declare(record(), ExchangeKind::Fanout, options, none())
                .await?;
            channel
                .queue_bind(queue(), record(), "".into(), Default::default(), none())
                .await
        })
        .await
    }

    /// Makes a temporary queue on this connection's node, and expects enough hosts to see it.
    async fn require_cluster(&self, connection: &Connection) -> Result<(), BrokerError> {
        let random = RandomState::new().hash_one(());
        let probe = format!("{}.probe.{random:x}", self.ledger_queue);
        within(SETUP_TIMEOUT, async {
            let mut expires = FieldTable::default();
            expires.insert("x-expires".into(), AMQPValue::LongLongInt(PROBE_EXPIRES_MS));
            let (channel, name) = (connection.create_channel().await?, probe.as_str().into());
            channel
                .queue_declare(name, QueueDeclareOptions::exclusive(), expires)
                .await
        })
        .await?;

        let ask = |uri: &AMQPUri| sees(uri.clone(), self.hosts.ca.clone(), probe.clone());
        let mut answers: JoinSet<_> = self.hosts.uris.iter().map(ask).collect();
        let (needed, mut joined, mut absent) = (answers.len().min(REPLICAS), 0, Vec::new());
        while let Some(Ok(answer)) = answers.join_next().await {
            match answer {
                Ok(()) => joined += 1,
                Err(why) => absent.push(why),
            }
            if joined == needed {
                answers.detach_all();
                return Ok(());
            }
        }
        absent.sort();
        Err(BrokerError::TooFewNodes {
            needed,
            absent: absent.join("; "),
        })
    }

    fn record(&self) -> String {
        format!("{}.replicated", self.ledger_queue)
    }
}

/// Whether a host knows another connection's exclusive queue, or else why not.
async fn sees(uri: AMQPUri, ca: Option<PrivateCa>, probe: String) -> Result<(), String> {
    let host = address(&uri);
    let look = async {
        let connection = connect_to(uri, ca, "likes cluster check".into()).await?;
        exists(look_for_queue(&connection, &probe).await)
    };
    match look.await {
        Ok(true) => Ok(()),
        Ok(false) => Err(format!("{host} is not in the same cluster")),
        Err(error) => Err(format!("{host}: {error}")),
    }
}

/// It takes a channel of its own, since a refusal closes the channel.
async fn look_for_queue(connection: &Connection, name: &str) -> Result<(), BrokerError> {
    within(SETUP_TIMEOUT, async {
        let passive = QueueDeclareOptions::default().passive();
        let channel = connection.create_channel().await?;
        let declare = channel.queue_declare(name.into(), passive, FieldTable::default());
        declare.await.map(drop)
    })
    .await
}

/// Reads the answer to a passive declaration.
fn exists(answer: Result<(), BrokerError>) -> Result<bool, BrokerError> {
    if let Err(BrokerError::Amqp(error)) = &answer
        && let ErrorKind::ProtocolError(refusal) = error.kind()
    {
        match refusal.kind() {
            AMQPErrorKind::Soft(AMQPSoftError::NOTFOUND) => return Ok(false),
            AMQPErrorKind::Soft(AMQPSoftError::RESOURCELOCKED) => return Ok(true),
            _ => {}
        }
    }
    answer.map(|()| true)
}
