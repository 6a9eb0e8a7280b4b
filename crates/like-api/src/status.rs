//! `GET /v1/status`: how each store, partition and sink is doing, and what to do if it is not.

use std::time::Duration;

use futures_util::future::join_all;
use like_ledger::{Partition as LedgerRow, SinkReport, SinkSpec};
use like_redis::{State, Store, StoreError, Topology};
use like_wire::{
    PartitionState, PartitionStatus, SinkState, SinkStatus, Status, StoreState, StoreStatus, Stores,
};

use crate::{likes::Likes, partition::Partition, unavailable::Unavailable};

const LIMIT: Duration = Duration::from_secs(2);
/// How long after the last such eviction a partition is shown as crowded.
const CROWDED_FOR: Duration = Duration::from_secs(30);
const BEHIND_AFTER_MS: i64 = 5000;
/// A share of `maxmemory` well above the one at which eviction starts.
const NEARLY_FULL: f64 = 0.9;

pub async fn status(likes: &Likes) -> Status {
    let instance = &likes.instance;
    // In the order in which writes travel, so that none slips between two readings.
    let seen = join_all(
        likes
            .partitions()
            .iter()
            .map(|partition| look(partition, &instance.topology)),
    )
    .await;
    let ledger = async {
        let rows = instance.ledger.partitions(LIMIT).await?;
        let capping = instance.ledger.has_cap_checks().await?;
        let report = instance.ledger.report(&instance.sinks).await?;
        Ok::<_, like_ledger::LedgerError>((
            rows,
            capping,
            report,
            instance.ledger.running_jobs().await?,
        ))
    };
    let (postgres, (rows, capping, (reports, set_aside), (running_jobs, held_up_jobs, held_up))) =
        match ledger.await {
            Ok(ledger) => (None, ledger),
            Err(error) => (Some(error.to_string()), Default::default()),
        };
    let redis = seen.iter().find_map(|seen| seen.away.clone());
    let partition = |seen: Seen| {
        let row = rows.get(usize::from(seen.id));
        seen.status(row, instance.config.max_backlog)
    };
    let partitions: Vec<_> = seen.into_iter().map(partition).collect();
    let sinks: Vec<_> = instance.sinks.iter().zip(&reports).map(sink).collect();
    let stores = Stores {
        redis: store(redis, "Redis", "redis_url", "Reads and writes get 503"),
        rabbitmq: store(
            instance.link.problem(),
            "RabbitMQ",
            "amqp_url",
            "Writes go on up to max_backlog, and columns and events wait",
        ),
        postgres: store(
            postgres,
            "Postgres",
            "database_url",
            "Cold items get 503, and columns wait",
        ),
    };

    let mut problems: Vec<String> = Vec::new();
    let all_stores = [&stores.redis, &stores.rabbitmq, &stores.postgres];
    problems.extend(all_stores.iter().filter_map(|store| store.problem.clone()));
    problems.extend(
        partitions
            .iter()
            .filter_map(|p| Some(format!("partition {}: {}", p.id, p.problem.as_ref()?))),
    );
    problems.extend(
        sinks
            .iter()
            .filter_map(|s| Some(format!("{}: {}", s.name, s.problem.as_ref()?))),
    );
    problems.extend(held_up);
    if set_aside > 0 {
        problems.push(format!(
            "{set_aside} unreadable messages from the ledger queue are in the table {}.set_aside. \
             Find who else publishes to that queue, then delete them",
            instance.config.namespace
        ));
    }
    let is_open =
        |p: &PartitionStatus| matches!(p.state, PartitionState::Open | PartitionState::Degraded);
    let has_all = |report: &SinkReport| match report.ours {
        Some(ours) => !ours || (report.pending == 0 && !report.resending),
        None => false,
    };
    let applied = rows.iter().map(|row| row.applied).sum();
    Status {
        settled: partitions.iter().all(|p| is_open(p) && p.lag == Some(0))
            && !capping
            && reports.iter().all(has_all),
        healthy: all_stores.iter().all(|store| store.state == StoreState::Up)
            && partitions.iter().all(|p| p.state == PartitionState::Open)
            && sinks.iter().all(|sink| sink.state != SinkState::Failing),
        accepted: applied + partitions.iter().filter_map(|p| p.lag).sum::<i64>(),
        applied,
        set_aside,
        running_jobs,
        held_up_jobs,
        problems,
        stores,
        partitions,
        sinks,
    }
}

fn store(problem: Option<String>, name: &str, setting: &str, effect: &str) -> StoreStatus {
    StoreStatus {
        state: if problem.is_some() { StoreState::Away } else { StoreState::Up },
        problem: problem.map(|problem| {
            format!("{name} is away: {problem}. {effect} until it is back; check the server and {setting}")
        }),
    }
}

/// A partition as this instance and Redis have it.
struct Seen {
    id: u16,
    relayed_here: bool,
    closed: Option<(Unavailable, Option<String>)>,
    /// With the number of resident items, and how many milliseconds the oldest write has waited
    /// for the ledger.
    redis: Option<(State, i64, i64)>,
    away: Option<String>,
}

async fn look(partition: &Partition, topology: &Topology) -> Seen {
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
    fn status(self, row: Option<&LedgerRow>, max_backlog: u32) -> PartitionStatus {
        let (redis, resident_items, waiting_ms) = self.redis.unwrap_or_default();
        let current = row.filter(|row| redis.trusted && row.open && row.epoch == redis.epoch);
        let lag = current.map(|row| (redis.head - row.position).max(0));
        let crowded = redis.crowded.is_some_and(|ago| ago < CROWDED_FOR);
        let opening = "a new epoch is opening, which needs all three stores and counter-consumer";
        let (state, problem) = match self.closed {
            _ if self.away.is_some() => (PartitionState::Away, None),
            Some((Unavailable::Lost, detail)) => (PartitionState::Lost, detail),
            Some((_, detail)) => (PartitionState::Opening, detail.or(Some(opening.into()))),
            None if !redis.trusted || (row.is_some() && current.is_none()) => {
                (PartitionState::Opening, Some(opening.into()))
            }
            None if redis.head - redis.applied >= i64::from(max_backlog) => (
                PartitionState::Full,
                Some("the backlog is at max_backlog, so writes get 503. Check that counter-consumer \
                      runs and reaches RabbitMQ and Postgres".into()),
            ),
            None if redis.degraded => (
                PartitionState::Degraded,
                Some("writes are acknowledged without RabbitMQ and are only in Redis. Do not \
                      restart Redis until this ends".into()),
            ),
            None if lag != Some(0) && waiting_ms > BEHIND_AFTER_MS => (
                PartitionState::Open,
                Some("writes are waiting for the ledger. Check that counter-consumer runs and \
                      reaches RabbitMQ and Postgres".into()),
            ),
            None if crowded => (
                PartitionState::Open,
                Some("the items in use do not fit in Redis, so they are loaded again and again. \
                      Raise Redis's maxmemory".into()),
            ),
            None if redis.memory.share() > NEARLY_FULL => (
                PartitionState::Open,
                Some("Redis is at or near its memory limit, where writes get 503. Raise its \
                      maxmemory, or move other keys off it".into()),
            ),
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

fn sink((spec, report): (&SinkSpec, &SinkReport)) -> SinkStatus {
    let (state, problem) = match (report.ours, &report.problem) {
        (Some(false), _) => (SinkState::NotOurs, Some(spec.not_ours())),
        (_, Some(problem)) => (SinkState::Failing, Some(format!("{problem}. It catches up by itself once that is mended"))),
        (None, _) => (SinkState::Undecided, Some("counter-consumer has not looked at the column yet; check that it runs with this configuration".into())),
        _ if report.lag_ms > BEHIND_AFTER_MS => (SinkState::Behind, Some("counts are waiting. Check that counter-consumer runs, and look for long row locks".into())),
        _ => (SinkState::Ok, None),
    };
    let missing = report.missing_example.as_ref().map(|item| {
        format!("{} items have no row, such as {item:?}; each is tried for an hour, and `likectl repair` tries again", report.missing)
    });
    let unwritable = report.unwritable_example.as_ref().map(|example| {
        format!(
            "{} rows refuse their count, such as {example:?}; widen the column or drop the rule",
            report.unwritable
        )
    });
    let problems: Vec<String> = [problem, missing, unwritable]
        .into_iter()
        .flatten()
        .collect();
    SinkStatus {
        name: spec.name(),
        state,
        pending: report.pending,
        lag_ms: report.lag_ms,
        missing: report.missing,
        unwritable: report.unwritable,
        problem: (!problems.is_empty()).then(|| problems.join(". ")),
    }
}
