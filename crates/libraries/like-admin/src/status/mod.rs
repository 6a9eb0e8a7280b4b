//! `GET /v1/status`: how each store, partition, sink and task is doing, and how to fix a problem.

mod partition;
mod sink;
mod tasks;

use std::time::Duration;

use futures_util::future::join_all;
use like_engine::Engine;
use like_ledger::{LedgerError, Owner, SinkReport};
use like_wire::{
    PartitionState, PartitionStatus, SinkState, Status, StoreState, StoreStatus, Stores, TaskState,
};

pub use tasks::LedgerProgress;
use tasks::Reports;

const LEDGER_LIMIT: Duration = Duration::from_secs(2);
/// The ledger or a sink is reported as behind once its oldest work has waited this long.
const BEHIND_AFTER_MS: i64 = 5000;

pub async fn read(engine: &Engine, ledger_progress: &LedgerProgress) -> Status {
    let (config, ledger) = (&engine.config, &engine.ledger);
    // The stores are read in the order in which writes pass them, so that no write is missed.
    let in_redis = join_all((0..config.partitions).map(|id| engine.partition_report(id))).await;
    let in_ledger = async {
        Ok::<_, LedgerError>((
            ledger.partitions.all(LEDGER_LIMIT).await?,
            ledger.caps.has_checks().await?,
            ledger.sinks.reports(&engine.sinks).await?,
            ledger.jobs.running().await?,
            ledger.tasks.progress().await?,
            ledger.schema.removed_actions(config).await?,
        ))
    };
    let in_ledger = in_ledger.await;
    let stores = stores(
        in_redis.iter().find_map(|one| one.redis_error.clone()),
        engine.broker_problem(),
        in_ledger.as_ref().err().map(ToString::to_string),
    );
    let (rows, has_cap_checks, (reports, set_aside), jobs, progress, removed_actions) =
        in_ledger.unwrap_or_default();
    let (running_jobs, held_up_jobs, job_problems) = jobs;
    let partitions = in_redis.into_iter().enumerate();
    let partitions: Vec<_> = partitions
        .map(|(id, report)| partition::status(report, rows.get(id), config.max_backlog))
        .collect();
    let sinks = Vec::from_iter(engine.sinks.iter().zip(&reports).map(sink::status));
    let processes = Reports::with_this_process(progress.processes);
    let tasks = processes.statuses(ledger_progress, &partitions, &sinks, progress.oldest_job);

    let all_stores = [&stores.redis, &stores.rabbitmq, &stores.postgres];
    let stalled = Vec::from_iter(tasks.iter().filter(|task| task.state == TaskState::Stalled));
    let named =
        |name: &str, problem: &Option<String>| Some(format!("{name}: {}", problem.as_ref()?));
    let of_partition =
        |one: &PartitionStatus| named(&format!("partition {}", one.id), &one.problem);
    let mut problems = Vec::from_iter(all_stores.iter().filter_map(|one| one.problem.clone()));
    problems.extend(partitions.iter().filter_map(of_partition));
    problems.extend(sinks.iter().filter_map(|s| named(&s.name, &s.problem)));
    problems.extend(stalled.iter().filter_map(|t| named(&t.name, &t.problem)));
    problems.extend(job_problems);
    problems.extend(removed_actions.iter().map(ToString::to_string));
    problems.extend(engine.broker_replica_problem());
    if set_aside > 0 {
        problems.push(format!(
            "{set_aside} unreadable messages from the ledger queue are in the table {}.set_aside. \
             Find who else publishes to that queue, then delete them",
            config.namespace
        ));
    }
    let is_open =
        |p: &PartitionStatus| matches!(p.state, PartitionState::Open | PartitionState::Degraded);
    let has_all_counts = |report: &SinkReport| match report.owner() {
        Owner::Service => report.pending == 0 && !report.resending,
        Owner::Application => true,
        Owner::Undecided => false,
    };
    let applied = rows.iter().map(|row| row.applied).sum();
    Status {
        settled: partitions.iter().all(|p| is_open(p) && p.lag == Some(0))
            && !has_cap_checks
            && reports.iter().all(has_all_counts),
        healthy: all_stores.iter().all(|store| store.state == StoreState::Up)
            && partitions.iter().all(|p| p.state == PartitionState::Open)
            && sinks.iter().all(|sink| sink.state != SinkState::Failing)
            && stalled.is_empty(),
        accepted: applied + partitions.iter().filter_map(|p| p.lag).sum::<i64>(),
        applied,
        set_aside,
        running_jobs,
        held_up_jobs,
        problems,
        stores,
        partitions,
        sinks,
        tasks,
    }
}

/// Each argument is the error of a store that is away.
fn stores(redis: Option<String>, rabbitmq: Option<String>, postgres: Option<String>) -> Stores {
    let store = |error: Option<String>, name, setting, effect| StoreStatus {
        state: error.as_ref().map_or(StoreState::Up, |_| StoreState::Away),
        problem: error.map(|error| {
            format!(
                "{name} is away: {error}. {effect} until it is back; check the server and {setting}"
            )
        }),
    };
    let without_rabbitmq = "Writes go on up to max_backlog, and columns and events wait";
    let without_postgres = "Cold and partial items get 503, and columns wait";
    Stores {
        redis: store(redis, "Redis", "redis_url", "Reads and writes get 503"),
        rabbitmq: store(rabbitmq, "RabbitMQ", "amqp_url", without_rabbitmq),
        postgres: store(postgres, "Postgres", "database_url", without_postgres),
    }
}
