//! Gives the ledger queue its replicas, when `amqp_url` names the nodes of a cluster.
//!
//! RabbitMQ places a quorum queue's replicas when the queue is created, and AMQP can neither count
//! nor add them. So the queue is created only once enough of the hosts are in one cluster. An
//! exchange bound to the queue records that, and RabbitMQ deletes it with the queue.

use std::hash::{BuildHasher, RandomState};

use lapin::{
    Connection, ExchangeKind,
    options::{ExchangeDeclareOptions, QueueDeclareOptions},
    protocol::AMQPSoftError,
    types::{AMQPValue, FieldTable},
    uri::AMQPUri,
};
use like_runtime::config::PrivateCa;
use tokio::task::JoinSet;

use crate::{
    Broker, BrokerError, declare,
    error::SETUP_TIMEOUT,
    hosts::{address, connect_to},
    within,
};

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
            let channel = connection.create_channel().await?;
            declare::exchange(&channel, &self.marker(), ExchangeKind::Fanout, passive).await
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
    pub(crate) async fn create_replicated_queue(
        &self,
        connection: &Connection,
    ) -> Result<(), BrokerError> {
        if exists(look_for_queue(connection, &self.ledger_queue).await)? {
            return Ok(());
        }
        self.require_cluster(connection).await?;
        within(SETUP_TIMEOUT, async {
            let channel = connection.create_channel().await?;
            declare::ledger_queue(&channel, &self.ledger_queue).await?;
            let options = ExchangeDeclareOptions {
                durable: true,
                auto_delete: true,
                internal: true,
                ..Default::default()
            };
            declare::exchange(&channel, &self.marker(), ExchangeKind::Fanout, options).await?;
            let (queue, marker) = (self.ledger_queue.as_str().into(), self.marker().into());
            let (options, arguments) = Default::default();
            let bind = channel.queue_bind(queue, marker, "".into(), options, arguments);
            bind.await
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

    /// The exchange that records that the ledger queue was created with its replicas.
    fn marker(&self) -> String {
        format!("{}.replicated", self.ledger_queue)
    }
}

/// Succeeds if a host can see the probe queue, and so is in the same cluster.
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

/// Uses a channel of its own, because RabbitMQ closes the channel if the queue is missing.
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
    match answer.as_ref().err().and_then(BrokerError::refusal) {
        Some(AMQPSoftError::NOTFOUND) => Ok(false),
        Some(AMQPSoftError::RESOURCELOCKED) => Ok(true),
        _ => answer.map(|()| true),
    }
}
