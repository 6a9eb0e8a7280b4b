//! Shares each process's report of its background tasks, so that any like-api can show them all.

use std::{sync::LazyLock, time::Duration};

use like_runtime::telemetry::{Alarm, Task, TaskReport};
use sea_orm::{QuerySelect, prelude::*};
use sqlx::{Row, postgres::PgRow, query};

use crate::{
    Pool, Result,
    database::SHORT,
    entities::job,
    values::{column, duration},
};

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

/// Stores and reads the reports of background tasks.
#[derive(Clone)]
pub struct TaskStore(pub(crate) Pool);

impl TaskStore {
    /// Records how this process's tasks are doing, for as long as it is polled.
    pub async fn keep_reporting(&self, program: &str) {
        // This loop is not a `Task` itself. If it fails, the status sees a report that grows old.
        let mut alarm = Alarm::new("reporting progress (database_url)");
        loop {
            match self.save_report(program, &Task::reports()).await {
                Ok(()) => alarm.clear(),
                Err(error) => alarm.raise(error),
            }
            tokio::time::sleep(REPORT_EVERY).await;
        }
    }

    async fn save_report(&self, program: &str, tasks: &[TaskReport]) -> Result<()> {
        let shorten = |error: &String| -> String {
            let storable = error.chars().filter(|&c| c != '\0');
            storable.take(LONGEST_ERROR).collect()
        };
        let since_progress = |task: &TaskReport| Some(task.since_progress?.as_secs_f64());
        let save = query(include_str!("save_report.sql"))
            .bind(*THIS_PROCESS)
            .bind(program)
            .bind(column(tasks, |task| task.name.as_str()))
            .bind(column(tasks, |task| task.waiting.as_secs_f64()))
            .bind(column(tasks, since_progress))
            .bind(column(tasks, |task| task.error.as_ref().map(shorten)));
        // A report need not be durable, and must get through while a standby holds up commits.
        let save = self.0.run_with("SET LOCAL synchronous_commit = off", save);
        self.0.within(SHORT, save).await.map(drop)
    }

    /// What the other processes have reported, and how long jobs have waited.
    pub async fn progress(&self) -> Result<Progress> {
        let read = self.0.in_transaction(async |tx| {
            let reports = query(include_str!("reports.sql")).bind(*THIS_PROCESS);
            let age = Expr::cust("coalesce(date_part('epoch', now() - min(staged)), 0)");
            let oldest_job = job::running().select_only().expr(age).into_tuple();
            Ok(Progress {
                processes: reports.try_map(process_report).fetch_all(tx.sql()).await?,
                oldest_job: duration(oldest_job.one(tx).await?.unwrap_or(0.0)),
            })
        });
        self.0.within(SHORT, read).await
    }
}

/// The table has no entity, because sea-orm cannot read arrays that hold NULL.
fn process_report(row: PgRow) -> sqlx::Result<ProcessReport> {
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
