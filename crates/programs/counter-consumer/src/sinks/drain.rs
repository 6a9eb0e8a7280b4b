//! The rounds of one sink.

use std::{sync::Arc, time::Duration};

use like_ledger::{BatchSize, Hold, Ledger, LedgerError, Sink, SinkSpec};
use like_runtime::{Config, config::ConfigError, telemetry::Task};
use tokio::{
    sync::{Mutex, Semaphore, watch},
    time::{Instant, sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{ColumnSink, EventSink};
use crate::metrics::METRICS;

/// While writes keep coming, a round starts at the ledger's first commit this long after the last
/// round, or at the latest after the longer time. Likes on one item in between are one update.
const PACE: Duration = Duration::from_millis(180);
const LONGEST_PACE: Duration = Duration::from_millis(400);
/// The least time between two rounds, when the writes pause.
const LEAST_PACE: Duration = Duration::from_millis(100);
/// How often a sink with nothing to send has a round, in which it notices a change of its state.
const IDLE_PACE: Duration = Duration::from_secs(3);
const RETRY: Duration = Duration::from_secs(1);
/// How many sinks write to one destination at a time.
pub const ROUNDS_AT_ONCE: u32 = 2;

/// How many items a round takes. One that timed out is not repeated at the same size.
pub fn claim_size() -> BatchSize {
    BatchSize::new(32_000, 32_000, Duration::from_secs(10))
}

pub enum Target {
    Column(Box<ColumnSink>),
    Events(Arc<EventSink>),
}

/// What the sinks of one destination share. One that hangs uses up only its own connections.
#[derive(Clone)]
pub struct Lane {
    ledger: Ledger,
    turns: Arc<Semaphore>,
}

impl Lane {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            ledger: Ledger::new(config, ROUNDS_AT_ONCE)?,
            turns: Arc::new(Semaphore::new(ROUNDS_AT_ONCE as usize)),
        })
    }
}

pub struct Drain {
    pub spec: SinkSpec,
    pub lane: Lane,
    pub target: Target,
    /// Shared by the columns of one table, which would otherwise find each other's rows locked.
    pub table: Arc<Mutex<()>>,
    pub claim_size: BatchSize,
}

enum Round {
    /// With the sink's id.
    Idle(i32),
    Done,
    More,
    NotOurs,
}

impl Drain {
    pub async fn run(
        mut self,
        mut applied: watch::Receiver<bool>,
        mut due: watch::Receiver<Vec<i32>>,
        stop: &CancellationToken,
    ) {
        let task = Task::periodic(self.spec.name(), format!("sink {}", self.spec.name()));
        let mut left_alone = false;
        let rounds =
            |result| (METRICS.rounds).with_label_values(&[self.spec.name().as_str(), result]);
        let (written, failed) = (rounds("written"), rounds("failed"));
        while !stop.is_cancelled() {
            applied.mark_unchanged();
            let started = Instant::now();
            let round = self.reported_round(&task).await;
            match &round {
                Ok(Round::NotOurs) if !left_alone => {
                    tracing::warn!("sink {}: {}", self.spec.name(), self.spec.not_ours());
                    left_alone = true;
                    task.idle();
                }
                Ok(_) => task.idle(),
                Err(error) => task.failed(error),
            }
            match &round {
                Ok(Round::Done | Round::More) => {
                    written.inc();
                    self.claim_size
                        .grow(self.claim_size.get(), started.elapsed());
                }
                Ok(Round::Idle(_) | Round::NotOurs) => {}
                Err(error) => {
                    failed.inc();
                    if error.downcast_ref().is_some_and(LedgerError::is_timeout) {
                        self.claim_size.shrink(self.claim_size.get());
                    }
                }
            }
            let rest = async {
                match round {
                    Ok(Round::More) => {}
                    Ok(Round::Done) => {
                        sleep_until(started + LEAST_PACE).await;
                        let is_due = |lull: bool| lull || started.elapsed() > PACE;
                        let commit = async {
                            while applied.changed().await.is_ok() && !is_due(*applied.borrow()) {}
                        };
                        let _ = timeout_at(started + LONGEST_PACE, commit).await;
                    }
                    Ok(Round::Idle(sink)) => {
                        sleep_until(started + LEAST_PACE).await;
                        let work = due.wait_for(|due| due.contains(&sink));
                        let _ = timeout_at(started + IDLE_PACE, work).await;
                    }
                    Ok(Round::NotOurs) | Err(_) => sleep(RETRY).await,
                }
            };
            stop.run_until_cancelled(rest).await;
        }
    }

    /// Runs a round, and keeps the sink's problem in the ledger up to date.
    async fn reported_round(&mut self, task: &Task) -> anyhow::Result<Round> {
        let (lane, table) = (self.lane.clone(), self.table.clone());
        // A column that hangs holds up the others of its table only this long.
        let _table = timeout(LONGEST_PACE, table.lock()).await;
        let _turn = lane.turns.acquire().await?;
        let sink = lane.ledger.sink(&self.spec).await?;
        let round = self.round(&sink, task).await;
        let problem = round.as_ref().err().map(|error| format!("{error:#}"));
        if problem != sink.problem {
            lane.ledger.set_problem(&sink, problem).await?;
        }
        round
    }

    async fn round(&mut self, sink: &Sink, task: &Task) -> anyhow::Result<Round> {
        let ledger = &self.lane.ledger;
        match (sink.ours, &mut self.target) {
            (Some(false), _) => return Ok(Round::NotOurs),
            (None, Target::Column(column)) => {
                ledger
                    .set_owner(sink, !column.source.holds_counts().await?)
                    .await?;
                return Ok(Round::More);
            }
            // Connect before claiming, so that the marks of a sink that is down can be merged.
            (_, Target::Column(column)) => drop(column.find().await?),
            (_, Target::Events(events)) => drop(events.channel().await?),
        }
        let capacity = match &self.target {
            Target::Column(column) => column.writer.items_per_round(),
            Target::Events(_) => usize::MAX,
        };
        let Some(mut claim) = ledger.claim(sink, self.claim_size.get(), capacity).await? else {
            return Ok(Round::Idle(sink.id));
        };
        let held = match &mut self.target {
            Target::Column(column) => column.write(&mut claim).await?,
            Target::Events(events) => {
                events
                    .publish(&self.spec.action, claim.counts().await?)
                    .await?
            }
        };
        let round = if claim.more { Round::More } else { Round::Done };
        let waiting = held.iter().filter(|(_, hold)| *hold == Hold::Waiting);
        let has_progressed = waiting.count() < claim.items.len();
        claim.finish(held).await?;
        if has_progressed {
            task.progressed();
        }
        Ok(round)
    }
}
