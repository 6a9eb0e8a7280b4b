//! Starts a job and follows it to its end. A job survives any outage, so this waits through one.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;
use like_client::{
    Client, Error, Polling,
    wire::{Job, JobRequest, JobState},
};
use like_ledger::{ImportStore, RowOutcomes};
use uuid::Uuid;

use crate::{console::progress, source::Rejections, target::explain};

const RETRY: Duration = Duration::from_millis(200);

pub struct Follower<'a> {
    client: &'a Client,
    pub progress: ProgressBar,
    last_problem: Option<String>,
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, message: &'static str) -> Self {
        Self {
            client,
            progress: progress(message),
            last_problem: None,
        }
    }

    /// Starting a job twice is harmless, so this retries until the service accepts it.
    pub async fn start(&mut self, request: &JobRequest) -> Result<Job> {
        loop {
            if let Some(job) = self.show_problem(self.client.start_job(request).await)? {
                return Ok(job);
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Updates the job, unless the service is away, and returns its state.
    pub async fn refresh(&mut self, job: &mut Job) -> Result<JobState> {
        if let Some(latest) = self.show_problem(self.client.job(&job.id).await)? {
            *job = latest;
        }
        Ok(job.state)
    }

    /// Prints what holds the job up, whenever that changes.
    fn show_problem(&mut self, reply: Result<Job, Error>) -> Result<Option<Job>> {
        let (problem, job) = match reply {
            Ok(job) if job.state == JobState::Running => (job.problem.clone(), Some(job)),
            Ok(job) => (None, Some(job)),
            Err(error) if error.is_transient() => (Some(error.to_string()), None),
            Err(error) => return Err(explain(self.client, error)),
        };
        if let Some(problem) = problem.filter(|new| self.last_problem.as_ref() != Some(new)) {
            self.progress.suspend(|| eprintln!("waiting: {problem}"));
            self.last_problem = Some(problem);
        }
        Ok(job)
    }
}

/// Has like-api write an import's staged rows, and returns their outcomes.
pub async fn run_import(
    client: &Client,
    imports: &ImportStore,
    id: Uuid,
    rejections: &mut Rejections,
) -> Result<RowOutcomes> {
    let mut follower = Follower::new(client, "sending");
    let import = id.to_string();
    let mut job = follower.start(&JobRequest::Import { import }).await?;
    let polling = Polling::start();
    loop {
        if follower.refresh(&mut job).await? == JobState::Failed {
            bail!("the job {id} failed: {}", job.problem.unwrap_or_default());
        }
        if let Ok(import) = imports.find(id).await {
            let import = import.context("the staged rows are gone; run this again")?;
            if job.state == JobState::Done {
                drop(follower);
                for (line, why) in import.rejected_lines.iter().zip(&import.causes) {
                    rejections.add_staged(*line, why);
                }
                return Ok(import.outcomes);
            }
            let done = import.outcomes.total();
            let message = format!("{done} of {} rows done", done + import.waiting);
            follower.progress.set_message(message);
        }
        polling.pause().await;
    }
}
