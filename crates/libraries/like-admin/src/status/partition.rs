//! One partition's state, from what this instance, Redis and the ledger say of it.

use std::time::Duration;

use like_engine::{Unavailable, partition::Partition, residency::is_nearly_full};
use like_ledger::Partition as LedgerRow;
use like_redis::{State, Store, StoreError, Topology};
use like_wire::{PartitionState, PartitionStatus};

use super::BEHIND_AFTER_MS;

const OPENING: &str = "a new epoch is opening, which needs all three stores and counter-consumer";
const FULL: &str = "the backlog is at max_backlog, so writes get 503. Check that counter-consumer \
    runs and reaches RabbitMQ and Postgres";
const DEGRADED: &str = "writes are acknowledged without RabbitMQ and are only in Redis. Do not \
    restart Redis until this ends";
const BEHIND: &str = "writes are waiting for the ledger. Check that counter-consumer runs and \
    reaches RabbitMQ and Postgres";
const CROWDED: &str = "the items in use do not fit in Redis, so many requests wait for Postgres. \
    Raise Redis's maxmemory";
const SHORT_OF_MEMORY: &str = "Redis is at or near its memory limit, where writes get 503 and \
    failover_margin is shortened. Raise its maxmemory, or move other keys off it";

/// A partition as this instance and Redis have it.
pub struct Seen {
    pub id: u16,
    relayed_here: bool,
    closed: Option<(Unavailable, Option<String>)>,
    /// With the number of resident items, and how many milliseconds the oldest write has waited
    /// for the ledger.
    redis: Option<(State, i64, i64)>,
    pub away: Option<String>,
}

pub async fn look(partition: &Partition, topology: &Topology) -> Seen {
    let (store, closed) = match partition.phase() {
        Ok(serving) => (Some(serving.store.clone()), None),
        Err(closed) => (closed.store, Some((closed.why, closed.detail))),
    };
    let read = async |store: Store| {
        let state = store.session().await?.tend(None).await?;
        let mut session = store.at(state.epoch).session().await?;
        let resident = session.resident_items().await?;
        let unapplied = session.outbox(state.applied, 1, Duration::ZERO).await?;
        let waiting_ms = match unapplied.first().and_then(|record| record.entries.first()) {
            Some(oldest) => (session.now().await? - oldest.at) / 1000,
            None => 0,
        };
        Ok::<_, StoreError>((state, resident, waiting_ms))
    };
    let redis = match store {
        Some(store) => Some(read(store).await),
        None if matches!(closed, Some((Unavailable::Redis, _))) => None,
        // Nobody has tried Redis yet, as while the start waits for Postgres.
        None => Some(async { read(topology.find(partition.id).await?).await }.await),
    };
    let away = match (&closed, &redis) {
        (Some((Unavailable::Redis, detail)), _) => detail.clone(),
        (_, Some(Err(error))) => Some(error.to_string()),
        _ => None,
    };
    Seen {
        id: partition.id,
        relayed_here: closed.is_none() && partition.holds_lease(),
        closed,
        redis: redis.and_then(Result::ok),
        away,
    }
}

impl Seen {
    pub fn status(self, row: Option<&LedgerRow>, max_backlog: u32) -> PartitionStatus {
        let (redis, resident_items, waiting_ms) = self.redis.unwrap_or_default();
        let current = row.filter(|row| redis.trusted && row.open && row.epoch == redis.epoch);
        let lag = current.map(|row| (redis.head - row.position).max(0));
        let crowded = redis.crowded;
        let says = |state, problem: &str| (state, Some(problem.to_owned()));
        let (state, problem) = match self.closed {
            _ if self.away.is_some() => (PartitionState::Away, None),
            Some((Unavailable::Lost, detail)) => (PartitionState::Lost, detail),
            Some((_, detail)) => says(
                PartitionState::Opening,
                detail.as_deref().unwrap_or(OPENING),
            ),
            None if !redis.trusted || (row.is_some() && current.is_none()) => {
                says(PartitionState::Opening, OPENING)
            }
            None if redis.head - redis.applied >= i64::from(max_backlog) => {
                says(PartitionState::Full, FULL)
            }
            None if redis.degraded => says(PartitionState::Degraded, DEGRADED),
            None if lag != Some(0) && waiting_ms > BEHIND_AFTER_MS => {
                says(PartitionState::Open, BEHIND)
            }
            None if crowded => says(PartitionState::Open, CROWDED),
            None if is_nearly_full(&redis.memory) => says(PartitionState::Open, SHORT_OF_MEMORY),
            None => (PartitionState::Open, None),
        };
        PartitionStatus {
            id: self.id,
            state,
            epoch: row
                .map(|row| row.epoch)
                .or(redis.trusted.then_some(redis.epoch)),
            head: redis.trusted.then_some(redis.head),
            position: row.map(|row| row.position),
            lag,
            lag_ms: redis
                .trusted
                .then_some(if lag == Some(0) { 0 } else { waiting_ms }),
            backlog: redis.trusted.then_some(redis.head - redis.applied),
            events_lag: redis.trusted.then_some(redis.head - redis.events),
            relayed_here: self.relayed_here,
            resident_items,
            crowded,
            refused_events: redis.refused_events,
            problem,
        }
    }
}
