//! The facts from which the status is made.

use std::time::Duration;

use like_core::Version;
use like_redis::{State, Store, StoreError};

use crate::{engine::Engine, error::Unavailable, residency};

/// One partition, as this instance and Redis see it.
#[derive(Default)]
pub struct PartitionReport {
    pub id: u16,
    pub relayed_here: bool,
    /// Why this instance does not serve it, with any detail.
    pub closed: Option<(Unavailable, Option<String>)>,
    /// Empty if Redis is away.
    pub redis: RedisReport,
    pub redis_error: Option<String>,
}

#[derive(Default)]
pub struct RedisReport {
    pub state: State,
    pub resident_items: i64,
    /// How long the oldest write that the ledger lacks has waited.
    pub waiting_ms: i64,
    pub is_nearly_full: bool,
}

impl Engine {
    pub async fn partition_report(&self, id: u16) -> PartitionReport {
        let partition = &self.partitions[usize::from(id)];
        let (store, closed) = match partition.phase() {
            Ok(open) => (Some(open.epoch.store.clone()), None),
            Err(closed) => (closed.store, Some((closed.why, closed.detail))),
        };
        let known_error = match &closed {
            Some((Unavailable::Redis, detail)) => detail.clone(),
            _ => None,
        };
        let redis = match (store, &known_error) {
            (None, Some(_)) => Ok(RedisReport::default()),
            (store, _) => self.read_redis(id, store).await,
        };
        PartitionReport {
            id,
            relayed_here: closed.is_none() && partition.holds_lease(),
            closed,
            redis_error: known_error.or(redis.as_ref().err().map(ToString::to_string)),
            redis: redis.unwrap_or_default(),
        }
    }

    /// The ledger's position in a partition, as of the last poll.
    pub fn ledger_position(&self, partition: u16) -> Option<Version> {
        Some(self.resources.gate.partition(partition)?.position)
    }

    /// Why RabbitMQ cannot be used.
    pub fn broker_problem(&self) -> Option<String> {
        self.resources.link.problem()
    }

    /// Why the ledger queue would not survive the loss of a RabbitMQ node.
    pub fn broker_replica_problem(&self) -> Option<String> {
        self.resources.link.replica_problem()
    }

    async fn read_redis(&self, id: u16, store: Option<Store>) -> Result<RedisReport, StoreError> {
        let store = match store {
            Some(store) => store,
            // Nothing has connected to Redis yet while the start waits for Postgres.
            None => self.resources.topology.find(id).await?,
        };
        let state = store.connection().await?.state().await?;
        let mut connection = store.at(state.epoch).connection().await?;
        let resident_items = connection.resident_items().await?;
        let unapplied = connection.outbox(state.applied, 1, Duration::ZERO).await?;
        let waiting_ms = match unapplied.first().and_then(|record| record.entries.first()) {
            Some(oldest) => (connection.now().await? - oldest.at) / 1000,
            None => 0,
        };
        Ok(RedisReport {
            is_nearly_full: residency::is_nearly_full(&state.memory),
            state,
            resident_items,
            waiting_ms,
        })
    }
}
