use std::{fmt, time::Duration};

use anyhow::Result;
use humantime_serde::re::humantime::parse_duration;
use like_client::{
    Client, Polling,
    wire::{Status, TaskState, word},
};
use serde::Serialize;
use tokio::time::Instant;

use crate::{
    console::{Console, progress},
    service::require_no_loss,
    target::{Target, explain},
};

/// A status is quick even when every store is away.
const CALL_LIMIT: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
pub struct Args {
    /// Wait until the ledger and every sink have every write, and RabbitMQ every event.
    #[arg(long)]
    wait: bool,
    /// How long to wait at most.
    #[arg(long, requires = "wait", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
}

pub async fn run(args: Args, target: &Target, console: &Console) -> Result<bool> {
    let limit = if args.wait {
        args.timeout
    } else {
        Duration::ZERO
    };
    let status = wait(&target.client()?, limit).await?;
    let good = if args.wait {
        is_drained(&status)
    } else {
        status.healthy
    };
    console.report(&Report(status))?;
    Ok(good)
}

/// Whether the service is settled and has no event left to send, so every like-api may be stopped.
fn is_drained(status: &Status) -> bool {
    status.settled && (status.partitions.iter()).all(|partition| partition.events_lag == Some(0))
}

/// Polls the status until it is drained, shows a loss, or `limit` has passed.
pub async fn wait(client: &Client, limit: Duration) -> Result<Status> {
    let client = client.clone().with_timeout(CALL_LIMIT);
    let (started, progress) = (Instant::now(), progress("asking"));
    let polling = Polling::start();
    loop {
        let status = client.status().await;
        let late = started.elapsed() >= limit;
        progress.set_message(match status {
            Ok(status) if late || is_drained(&status) || require_no_loss(&status).is_err() => {
                return Ok(status);
            }
            Ok(status) => format!(
                "waiting for {} writes and {} counts",
                status.accepted - status.applied,
                status.sinks.iter().map(|sink| sink.pending).sum::<i64>()
            ),
            Err(error) if late || !error.is_transient() => return Err(explain(&client, error)),
            Err(error) => format!("waiting: {error}"),
        });
        polling.pause().await;
    }
}

#[derive(Serialize)]
struct Report(Status);

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(status) = self;
        let not = |is: bool| if is { "" } else { "not " };
        writeln!(
            f,
            "The service is {}healthy and {}settled: {} writes accepted, {} in the ledger.\n",
            not(status.healthy),
            not(status.settled),
            status.accepted,
            status.applied
        )?;
        let mut line = |name: &str, state: String, rest: String| {
            let state = state.replace('_', " ");
            writeln!(f, "{}", format!("{name:<24} {state:<10} {rest}").trim_end())
        };
        for (name, store) in [
            ("Redis", &status.stores.redis),
            ("RabbitMQ", &status.stores.rabbitmq),
            ("Postgres", &status.stores.postgres),
        ] {
            line(name, word(store.state), String::new())?;
        }
        for one in &status.partitions {
            let [lag, events] = [one.lag, one.events_lag]
                .map(|lag| lag.map_or("unknown".into(), |lag| lag.to_string()));
            let rest = format!(
                "lag {lag}, events lag {events}, {} resident items",
                one.resident_items
            );
            line(&format!("partition {}", one.id), word(one.state), rest)?;
        }
        for sink in &status.sinks {
            let rest = format!(
                "{} pending, {} missing, {} unwritable",
                sink.pending, sink.missing, sink.unwritable
            );
            line(&sink.name, word(sink.state), rest)?;
        }
        for task in (status.tasks.iter()).filter(|task| task.state == TaskState::Stalled) {
            let rest = format!("for {} s", task.waiting_ms / 1000);
            line(&task.name, word(task.state), rest)?;
        }
        (status.problems.iter()).try_for_each(|problem| write!(f, "\nproblem: {problem}"))
    }
}
