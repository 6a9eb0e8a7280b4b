//! Has like-api send staged rows, and follows it.

use anyhow::{Context, Result, bail};
use like_client::{
    Client, Polling,
    wire::{JobRequest, JobState},
};
use like_ledger::{Fates, Ledger};
use uuid::Uuid;

use crate::{console::progress, following::Follower, source::Rejections};

/// Returns the fates of all the import's rows.
pub async fn send(
    client: &Client,
    ledger: &Ledger,
    id: Uuid,
    rejections: &mut Rejections,
) -> Result<Fates> {
    let request = JobRequest::Import {
        import: id.to_string(),
    };
    let progress = progress("sending");
    let mut follower = Follower::new(client, &progress);
    let mut job = follower.start(&request).await?;
    let polling = Polling::start();
    loop {
        follower.is_running(&mut job).await?;
        if job.state == JobState::Failed {
            bail!("the job {id} failed: {}", job.problem.unwrap_or_default());
        }
        if let Ok(import) = ledger.import(id).await {
            let import = import.context("the staged rows are gone; run this again")?;
            let (fates, waiting) = (import.fates, import.waiting);
            if job.state == JobState::Done {
                drop(progress);
                (import.rejections.iter())
                    .for_each(|(line, why)| rejections.add_staged(*line, why));
                return Ok(fates);
            }
            let done = fates.total();
            progress.set_message(format!("{done} of {} rows done", done + waiting));
        }
        polling.pause().await;
    }
}
