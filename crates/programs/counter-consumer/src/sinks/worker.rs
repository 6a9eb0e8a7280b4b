//! The loop of one sink. Each round claims some dirty items and sends their latest counts.

use std::{sync::Arc, time::Duration};

use like_ledger::{BatchSize, Ledger, LedgerError, Owner, RetryReason, Sink, SinkSpec, SinkStore};
use like_runtime::{Config, config::ConfigError, telemetry::Task};
use tokio::{
    sync::{Mutex, Semaphore, watch},
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::destination::Destination;
use crate::{intake::Traffic, metrics::METRICS};

/// Under steady traffic, a round starts at the ledger's first commit this long after the last round
/// began. All the likes on one item in between become one update.
const INTERVAL: Duration = Duration::from_millis(180);
const MAX_INTERVAL: Duration = Duration::from_millis(400);
const MIN_INTERVAL: Duration = Duration::from_millis(100);
/// A sink with nothing to send still has a round this often, to notice a change of its owner.
const IDLE_INTERVAL: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
/// How many sinks write to one server at a time.
pub const ROUNDS_AT_ONCE: u32 = 2;
const CLAIM_SIZE: usize = 32_000;

/// The ledger connections of the sinks that write to one server. A server that hangs uses up only
/// its own.
#[derive(Clone)]
pub struct Connections {
    store: SinkStore,
    permits: Arc<Semaphore>,
}

impl Connections {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            store: Ledger::new(config, ROUNDS_AT_ONCE)?.sinks,
            permits: Arc::new(Semaphore::new(ROUNDS_AT_ONCE as usize)),
        })
    }
}

pub struct SinkWorker {
    pub spec: SinkSpec,
    pub connections: Connections,
    pub destination: Destination,
    /// The columns of one table take turns, or they would find each other's rows locked.
    pub table: Arc<Mutex<()>>,
}

enum Round {
    Idle { sink_id: i32 },
    Done,
    More,
    NotOurs,
}

impl SinkWorker {
    /// `commits` signals each commit of the ledger, and `due` lists the sinks that have work.
    pub async fn run(
        mut self,
        mut commits: watch::Receiver<Traffic>,
        mut due: watch::Receiver<Vec<i32>>,
        stop: &CancellationToken,
    ) {
        let name = self.spec.name();
        let task = Task::periodic(&name, format!("sink {name}"));
        let claim_size = BatchSize::new(CLAIM_SIZE, CLAIM_SIZE, Duration::from_secs(10));
        let rounds = |result| METRICS.rounds.with_label_values(&[name.as_str(), result]);
        let (written, failed) = (rounds("written"), rounds("failed"));
        let mut has_warned = false;
        while !stop.is_cancelled() {
            commits.mark_unchanged();
            let (started, size) = (Instant::now(), claim_size.get());
            let round = self.reported_round(size, &task).await;
            match &round {
                Ok(Round::NotOurs) if !has_warned => {
                    tracing::warn!("sink {name}: {}", self.spec.not_ours());
                    has_warned = true;
                }
                Ok(Round::NotOurs | Round::Idle { .. }) => {}
                Ok(Round::Done | Round::More) => {
                    written.inc();
                    claim_size.grow(size, started.elapsed());
                }
                Err(error) => {
                    failed.inc();
                    task.failed(error);
                    if error.downcast_ref().is_some_and(LedgerError::is_timeout) {
                        claim_size.shrink(size);
                    }
                }
            }
            if round.is_ok() {
                task.idle();
            }
            let pause = async {
                match round {
                    Ok(Round::More) => {}
                    Ok(Round::Done) => {
                        sleep_until(started + MIN_INTERVAL).await;
                        let is_due = |now| now == Traffic::Paused || started.elapsed() > INTERVAL;
                        let commit = async {
                            while commits.changed().await.is_ok() && !is_due(*commits.borrow()) {}
                        };
                        let _ = timeout_at(started + MAX_INTERVAL, commit).await;
                    }
                    Ok(Round::Idle { sink_id }) => {
                        sleep_until(started + MIN_INTERVAL).await;
                        let work = due.wait_for(|due| due.contains(&sink_id));
                        let _ = timeout_at(started + IDLE_INTERVAL, work).await;
                    }
                    Ok(Round::NotOurs) | Err(_) => sleep(RETRY).await,
                }
            };
            stop.run_until_cancelled(pause).await;
        }
    }

    /// Runs a round, and saves its error in the ledger, where the status finds it.
    async fn reported_round(&mut self, size: usize, task: &Task) -> anyhow::Result<Round> {
        let (Connections { store, permits }, table) =
            (self.connections.clone(), self.table.clone());
        // A column that hangs delays the others of its table only this long.
        let _table = timeout(MAX_INTERVAL, table.lock()).await;
        let _permit = permits.acquire().await?;
        let sink = store.find(&self.spec).await?;
        let round = self.round(&sink, size, task).await;
        let problem = round.as_ref().err().map(|error| format!("{error:#}"));
        if problem != sink.problem {
            store.set_problem(&sink, problem).await?;
        }
        round
    }

    async fn round(&mut self, sink: &Sink, size: usize, task: &Task) -> anyhow::Result<Round> {
        let store = &self.connections.store;
        match (sink.owner(), &self.destination) {
            (Owner::Application, _) => return Ok(Round::NotOurs),
            // A new column becomes the service's only if it holds no counts yet.
            (Owner::Undecided, Destination::Column(column)) => {
                let owner = match column.source.holds_counts().await? {
                    true => Owner::Application,
                    false => Owner::Service,
                };
                store.set_owner(sink, owner).await?;
                return Ok(Round::More);
            }
            _ => {}
        }
        // A sink that is down claims nothing, so its dirty items can go on being merged.
        let capacity = self.destination.connect().await?;
        let Some(mut claim) = store.claim(sink, size, capacity).await? else {
            return Ok(Round::Idle { sink_id: sink.id });
        };
        let retries = self.destination.send(&self.spec.action, &mut claim).await?;
        let round = if claim.more { Round::More } else { Round::Done };
        let waiting = retries
            .iter()
            .filter(|(_, why)| *why == RetryReason::Waiting);
        let has_progressed = waiting.count() < claim.items.len();
        claim.finish(retries).await?;
        if has_progressed {
            task.progressed();
        }
        Ok(round)
    }
}
