//! One partition's status, from what this instance, Redis and the ledger say about it.

use like_engine::{Unavailable, operations::PartitionReport};
use like_ledger::Partition as LedgerRow;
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

/// `row` is `None` while Postgres is away.
pub fn status(
    report: PartitionReport,
    row: Option<&LedgerRow>,
    max_backlog: u32,
) -> PartitionStatus {
    use PartitionState::*;
    let (redis, waiting_ms) = (&report.redis.state, report.redis.waiting_ms);
    let current = row.filter(|row| redis.trusted && row.open && row.epoch == redis.epoch);
    let lag = current.map(|row| (redis.head - row.position).max(0));
    let backlog = redis.head - redis.applied;
    let (state, problem) = match &report.closed {
        _ if report.redis_error.is_some() => (Away, None),
        Some((Unavailable::Lost, detail)) => (Lost, detail.as_deref()),
        Some((_, detail)) => (Opening, detail.as_deref().or(Some(OPENING))),
        None if !redis.trusted || (row.is_some() && current.is_none()) => (Opening, Some(OPENING)),
        None if backlog >= i64::from(max_backlog) => (Full, Some(FULL)),
        None if redis.degraded => (Degraded, Some(DEGRADED)),
        None if lag != Some(0) && waiting_ms > BEHIND_AFTER_MS => (Open, Some(BEHIND)),
        None if redis.crowded => (Open, Some(CROWDED)),
        None if report.redis.is_nearly_full => (Open, Some(SHORT_OF_MEMORY)),
        None => (Open, None),
    };
    let if_trusted = |value| redis.trusted.then_some(value);
    PartitionStatus {
        id: report.id,
        state,
        epoch: row.map(|row| row.epoch).or(if_trusted(redis.epoch)),
        head: if_trusted(redis.head),
        position: row.map(|row| row.position),
        lag,
        lag_ms: if_trusted(if lag == Some(0) { 0 } else { waiting_ms }),
        backlog: if_trusted(backlog),
        events_lag: if_trusted(redis.head - redis.events),
        relayed_here: report.relayed_here,
        resident_items: report.redis.resident_items,
        crowded: redis.crowded,
        refused_events: redis.refused_events,
        problem: problem.map(Into::into),
    }
}
