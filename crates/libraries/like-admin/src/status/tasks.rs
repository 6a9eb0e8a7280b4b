//! Which background tasks are stalled, in this process and in every other.
//!
//! A task's own report shows when it fails or hangs, but not when work never reaches it. So the age
//! of each backlog is also compared with the progress that its task has reported.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use like_engine::Engine;
use like_ledger::{CONSUMER, ProcessReport};
use like_runtime::telemetry::{STALLED_AFTER, Task};
use like_wire::{PartitionStatus, SinkState, SinkStatus, TaskState, TaskStatus};
use parking_lot::Mutex;

/// A process whose report is older than this has gone, or cannot reach Postgres.
const CURRENT_FOR: Duration = Duration::from_secs(6);
const SAMPLE_EVERY: Duration = Duration::from_millis(500);
const NO_CONSUMER: &str = "no counter-consumer is reporting. Check that one runs and reaches \
    Postgres, and read its log";
const NO_ERROR: &str = "it has reported no error, so it hangs or no process runs it. Look for long \
    locks in Postgres, and check that counter-consumer runs with this configuration";

/// Each partition's position in the ledger, and when it was last seen to move.
#[derive(Default)]
pub struct LedgerProgress(Mutex<BTreeMap<u16, (i64, Option<Instant>)>>);

impl LedgerProgress {
    pub async fn watch(&self, engine: &Engine) {
        loop {
            for id in 0..engine.config.partitions {
                if let Some(position) = engine.ledger_position(id) {
                    let mut positions = self.0.lock();
                    let last = positions.entry(id).or_insert((position, None));
                    if last.0 != position {
                        *last = (position, Some(Instant::now()));
                    }
                }
            }
            tokio::time::sleep(SAMPLE_EVERY).await;
        }
    }

    /// How much of a partition's lag has passed without any progress of the ledger.
    fn stuck_for(&self, partition: u16, lag: Duration) -> Duration {
        let moved_at = self.0.lock().get(&partition).and_then(|last| last.1);
        moved_at.map_or(lag, |at| at.elapsed().min(lag))
    }
}

/// The reports of all processes, the latest first.
pub struct Reports(Vec<ProcessReport>);

impl Reports {
    pub fn with_this_process(mut others: Vec<ProcessReport>) -> Self {
        let own = ProcessReport {
            tasks: Task::reports(),
            ..Default::default()
        };
        others.insert(0, own);
        Self(others)
    }

    /// How much of a backlog's age has passed since any process reported progress with it.
    fn stuck_for(&self, name: &str, age: Duration) -> Duration {
        let progress = self.0.iter().flat_map(|process| {
            let tasks = process.tasks.iter().filter(|task| task.name == name);
            tasks.filter_map(|task| Some(task.since_progress? + process.age))
        });
        progress.fold(age, Duration::min)
    }

    /// The status of each task, given what waits for the ledger, the sinks and the jobs.
    pub fn statuses(
        &self,
        progress: &LedgerProgress,
        partitions: &[PartitionStatus],
        sinks: &[SinkStatus],
        oldest_job: Duration,
    ) -> Vec<TaskStatus> {
        let age = |lag_ms: i64| Duration::from_millis(lag_ms.max(0) as u64);
        let ledger = (partitions.iter())
            .filter_map(|one| Some(("ledger", progress.stuck_for(one.id, age(one.lag_ms?)))));
        let sinks = sinks.iter().filter(|sink| sink.state != SinkState::NotOurs);
        let sinks = sinks.map(|sink| (sink.name.as_str(), age(sink.lag_ms)));
        let others = sinks.chain([("jobs", oldest_job)]);
        let others = others.map(|(name, age)| (name, self.stuck_for(name, age)));
        self.merge(ledger.chain(others))
    }

    /// Gives the tasks that share a name one status. `backlogs` says how long their work is stuck.
    fn merge<'a>(&'a self, backlogs: impl Iterator<Item = (&'a str, Duration)>) -> Vec<TaskStatus> {
        let current = self.0.iter().filter(|process| process.age < CURRENT_FOR);
        let reported = current.flat_map(|process| &process.tasks);
        let reported = reported.map(|task| (&*task.name, task.waiting, task.error.as_deref()));
        let backlogs = backlogs.map(|(name, age)| (name, age, None));
        let consumer = self.0.iter().find(|process| process.program == CONSUMER);
        let consumer = consumer.map(|process| {
            let error = (process.age >= CURRENT_FOR).then_some(NO_CONSUMER);
            (CONSUMER, process.age, error)
        });

        let mut all: Vec<_> = reported.chain(backlogs).chain(consumer).collect();
        all.sort_by_key(|&(name, waiting, _)| (name, std::cmp::Reverse(waiting)));
        let merge = |same: &[(&str, Duration, Option<&str>)]| {
            let (name, waiting, _) = same[0];
            status(name, waiting, same.iter().find_map(|task| task.2))
        };
        all.chunk_by(|a, b| a.0 == b.0).map(merge).collect()
    }
}

fn status(name: &str, waiting: Duration, error: Option<&str>) -> TaskStatus {
    let (state, problem) = match error {
        _ if waiting >= STALLED_AFTER => {
            let (seconds, cause) = (waiting.as_secs(), error.unwrap_or(NO_ERROR));
            let problem = format!("no progress for {seconds} s: {cause}");
            (TaskState::Stalled, Some(problem))
        }
        Some(error) => (TaskState::Failing, Some(error.into())),
        None => (TaskState::Ok, None),
    };
    TaskStatus {
        name: name.into(),
        state,
        waiting_ms: waiting.as_millis() as i64,
        problem,
    }
}
