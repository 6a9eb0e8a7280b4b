//! Starts a job and follows it. A job outlasts any outage, and so does this.

use std::time::Duration;

use anyhow::Result;
use indicatif::ProgressBar;
use like_client::{
    Client, Error,
    wire::{Job, JobRequest, JobState},
};

use crate::target::explain;

const RETRY: Duration = Duration::from_millis(200);

pub struct Follower<'a> {
    client: &'a Client,
    progress: &'a ProgressBar,
    last_problem: Option<String>,
}

impl<'a> Follower<'a> {
    pub fn new(client: &'a Client, progress: &'a ProgressBar) -> Self {
        Self {
            client,
            progress,
            last_problem: None,
        }
    }

    /// Starting a job twice is harmless, so it is tried until the service takes it.
    pub async fn start(&mut self, request: &JobRequest) -> Result<Job> {
        loop {
            if let Some(job) = self.note(self.client.start_job(request).await)? {
                return Ok(job);
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    /// Brings the job up to date, unless the service is away.
    pub async fn is_running(&mut self, job: &mut Job) -> Result<bool> {
        if let Some(latest) = self.note(self.client.job(&job.id).await)? {
            *job = latest;
        }
        Ok(job.state == JobState::Running)
    }

    /// Tells the operator of each new thing that holds the job up.
    fn note(&mut self, reply: Result<Job, Error>) -> Result<Option<Job>> {
        let (problem, job) = match reply {
            Ok(job) => (
                job.problem
                    .clone()
                    .filter(|_| job.state == JobState::Running),
                Some(job),
            ),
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
