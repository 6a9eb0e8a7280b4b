//! Shares each process's report of its background tasks, so that any like-api can show them all.

use std::{sync::LazyLock, time::Duration};

use like_runtime::telemetry::{Alarm, Task, TaskReport};
use sqlx::{PgConnection, Row, postgres::PgRow, query, query_scalar};
use uuid::Uuid;

use crate::{Ledger, LedgerError, database::PROMPT};

/// The name under which counter-consumer reports.
pub const CONSUMER: &str = "counter-consumer";
const REPORT_EVERY: Duration = Duration::from_secs(2);
const LONGEST_ERROR: usize = 1000;

static THIS_PROCESS: LazyLock<Uuid> = LazyLock::new(Uuid::new_v4);

/// The last report of one process.
#[derive(Clone, Debug, Default)]
pub struct ProcessReport {
    pub program: String,
    pub age: Duration,
    pub tasks: Vec<TaskReport>,
}

#[derive(Debug, Default)]
pub struct Progress {
    /// Every process but this one, the latest report first.
    pub processes: Vec<ProcessReport>,
    /// The longest time for which a running job has been at its stage.
    pub oldest_job: Duration,
}

impl Ledger {
    /// Records how this process's tasks are doing, for as long as it is polled.
    pub async fn keep_reporting(&self, program: &str) {
        // Not a task itself: the status sees its failure as a report that grows old.
        let mut alarm = Alarm::new("reporting progress (database_url)");
        loop {
            match self.save_report(program, &Task::reports()).await {
                Ok(()) => alarm.clear(),
                Err(error) => alarm.raise(error),
            }
            tokio::time::sleep(REPORT_EVERY).await;
        }
    }

    async fn save_report(&self, program: &str, tasks: &[TaskReport]) -> Result<(), LedgerError> {
        let shorten = |error: &String| -> String {
            let storable = error.chars().filter(|&c| c != '\0');
            storable.take(LONGEST_ERROR).collect()
        };
        let columns = tasks.iter().map(|task| {
            (
                task.name.as_str(),
                task.waiting.as_secs_f64(),
                task.since_progress.map(|since| since.as_secs_f64()),
                task.error.as_ref().map(shorten),
            )
        });
        let (names, waiting, since_progress, errors): (Vec<_>, Vec<_>, Vec<_>, Vec<_>) =
            columns.collect();
        let save = query(include_str!("save_report.sql"))
            .bind(*THIS_PROCESS)
            .bind(program)
            .bind(names)
            .bind(waiting)
            .bind(since_progress)
            .bind(errors);
        // A report is worth no wait for the disk, and must get through while a standby holds up commits.
        let settings = format!("{}; SET LOCAL synchronous_commit = off", self.settings);
        let save = (self.database).alone(&settings, async |to| save.execute(to).await.map(drop));
        self.database.within(PROMPT, save).await
    }

    /// What the other processes have reported, and how long jobs have waited.
    pub async fn progress(&self) -> Result<Progress, LedgerError> {
        let read = self.alone(async |connection: &mut PgConnection| {
            let reports = "SELECT *, date_part('epoch', now() - reported_at) AS age \
                           FROM task_reports WHERE process <> $1 ORDER BY reported_at DESC";
            let reports = query(reports).bind(*THIS_PROCESS).try_map(read_report);
            let oldest_job = "SELECT coalesce(date_part('epoch', now() - min(staged)), 0) \
                              FROM jobs WHERE state = 'running'";
            Ok(Progress {
                processes: reports.fetch_all(&mut *connection).await?,
                oldest_job: duration(query_scalar(oldest_job).fetch_one(connection).await?),
            })
        });
        self.database.within(PROMPT, read).await
    }
}

fn read_report(row: PgRow) -> sqlx::Result<ProcessReport> {
    let names: Vec<String> = row.try_get("names")?;
    let waiting: Vec<f64> = row.try_get("waiting")?;
    let since_progress: Vec<Option<f64>> = row.try_get("since_progress")?;
    let errors: Vec<Option<String>> = row.try_get("errors")?;
    let tasks = (names.into_iter().zip(waiting)).zip(since_progress.into_iter().zip(errors));
    let tasks = tasks.map(|((name, waiting), (since_progress, error))| TaskReport {
        name,
        waiting: duration(waiting),
        since_progress: since_progress.map(duration),
        error,
    });
    Ok(ProcessReport {
        program: row.try_get("program")?,
        age: duration(row.try_get("age")?),
        tasks: tasks.collect(),
    })
}

/// A clock that was set back gives a negative time, which counts as none.
fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or_default()
}
