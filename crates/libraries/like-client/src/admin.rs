//! Jobs, the status, and verifying and repairing.

use std::time::Duration;

use like_wire::{AuditPage, Job, JobRequest, JobState, Repair, Status, Verify};
use reqwest::Method;
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::sleep;

use crate::{
    Client, Error, Polling,
    call::{Resend, path},
};

const RETRY: Duration = Duration::from_millis(200);

impl Client {
    /// Starts a job. It is sent once: a second copy would be a second job, and a late suspension
    /// would undo the restoration that followed it.
    pub async fn start_job(&self, request: &JobRequest) -> Result<Job, Error> {
        self.post_once("/v1/jobs", request).await
    }

    pub async fn job(&self, id: &str) -> Result<Job, Error> {
        self.get(&path(&["jobs", id])?).await
    }

    /// Waits until a job is done or has failed. Like the job, it outlasts any outage, so the
    /// client's timeout does not end it.
    pub async fn wait_for_job(&self, id: &str) -> Result<Job, Error> {
        let polling = Polling::start();
        loop {
            match self.job(id).await {
                Ok(job) if job.state == JobState::Running => polling.pause().await,
                Err(error) if error.is_transient() => {
                    sleep(RETRY.max(error.retry_after().unwrap_or_default())).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub async fn status(&self) -> Result<Status, Error> {
        self.get("/v1/status").await
    }

    /// One page of a verification. Call again with its `next` as the cursor, until there is none.
    /// A page can be slow, so it has the whole timeout and one try. Asking for it again is safe.
    pub async fn verify(&self, request: &Verify) -> Result<AuditPage, Error> {
        self.post_once("/v1/verify", request).await
    }

    /// One page of a repair, continued as [`Self::verify`] is.
    pub async fn repair(&self, request: &Repair) -> Result<AuditPage, Error> {
        self.post_once("/v1/repair", request).await
    }

    async fn post_once<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        let request = self.request(Method::POST, path).json(body);
        self.send(request, Resend::Never).await
    }
}
