//! `GET /v1/status`: how each store, partition, sink and task is doing, and what to do if it is not.

mod partition;
mod sink;
mod tasks;

use std::time::Duration;

use futures_util::future::join_all;
use like_ledger::SinkReport;
use like_wire::{
    PartitionState, PartitionStatus, SinkState, Status, StoreState, StoreStatus, Stores, TaskState,
};

use crate::Admin;
use partition::{Seen, look};
use tasks::Reports;
pub use tasks::{Positions, keep_up};

const LIMIT: Duration = Duration::from_secs(2);
const BEHIND_AFTER_MS: i64 = 5000;

pub async fn status(likes: &Admin) -> Status {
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
        let jobs = instance.ledger.running_jobs().await?;
        let progress = instance.ledger.progress().await?;
        let removed = instance.ledger.removed_actions(&instance.config).await?;
        Ok::<_, like_ledger::LedgerError>((rows, capping, report, jobs, progress, removed))
    };
    let (postgres, (rows, capping, (reports, set_aside), jobs, progress, removed)) =
        match ledger.await {
            Ok(ledger) => (None, ledger),
            Err(error) => (Some(error.to_string()), Default::default()),
        };
    let (running_jobs, held_up_jobs, held_up) = jobs;
    let redis = seen.iter().find_map(|seen| seen.away.clone());
    let partition = |seen: Seen| {
        let row = rows.get(usize::from(seen.id));
        seen.status(row, instance.config.max_backlog)
    };
    let partitions: Vec<_> = seen.into_iter().map(partition).collect();
    let sinks: Vec<_> = instance
        .sinks
        .iter()
        .zip(&reports)
        .map(sink::status)
        .collect();
    let tasks = Reports::with_this_process(progress.processes).statuses(
        &likes.positions,
        &partitions,
        &sinks,
        progress.oldest_job,
    );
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
            "Cold and partial items get 503, and columns wait",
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
    let stalled = tasks.iter().filter(|task| task.state == TaskState::Stalled);
    let stalled: Vec<_> = stalled
        .filter_map(|task| Some(format!("{}: {}", task.name, task.problem.as_ref()?)))
        .collect();
    let is_any_stalled = !stalled.is_empty();
    problems.extend(stalled);
    problems.extend(held_up);
    problems.extend(removed.iter().map(ToString::to_string));
    problems.extend(instance.link.replica_problem());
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
            && sinks.iter().all(|sink| sink.state != SinkState::Failing)
            && !is_any_stalled,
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

fn store(problem: Option<String>, name: &str, setting: &str, effect: &str) -> StoreStatus {
    StoreStatus {
        state: if problem.is_some() {
            StoreState::Away
        } else {
            StoreState::Up
        },
        problem: problem.map(|problem| {
            format!(
                "{name} is away: {problem}. {effect} until it is back; check the server and \
                 {setting}"
            )
        }),
    }
}
