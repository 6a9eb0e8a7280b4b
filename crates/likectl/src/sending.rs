//! Has like-api send staged rows, and follows it.

use anyhow::{Context, Result, bail};
use like_client::{
    Client,
    wire::{JobRequest, JobState},
};
use like_ledger::{Fates, Ledger};
use tokio::time::{Duration, sleep};
use uuid::Uuid;

use crate::{console::progress, source::Rejections, target::explain};

const POLL: Duration = Duration::from_millis(200);

/// Outlasts any outage, since the job does. Returns the fates of all the import's rows.
pub async fn send(
    client: &Client,
    ledger: &Ledger,
    id: Uuid,
    rejections: &mut Rejections,
) -> Result<Fates> {
    let request = JobRequest::Import {
        import: id.to_string(),
    };
    let (progress, mut started, mut last_problem) = (progress("sending"), false, None);
    loop {
        let job = match started {
            true => client.job(&id.to_string()).await,
            false => client.start_job(&request).await,
        };
        started |= job.is_ok();
        let (state, problem) = match job {
            Ok(job) => (job.state, job.problem),
            Err(error) if error.is_transient() => (JobState::Running, Some(error.to_string())),
            Err(error) => return Err(explain(client, error)),
        };
        if state == JobState::Failed {
            bail!("the job {id} failed: {}", problem.unwrap_or_default());
        }
        if let Some(problem) = problem.filter(|new| last_problem.as_ref() != Some(new)) {
            progress.suspend(|| eprintln!("waiting: {problem}"));
            last_problem = Some(problem);
        }
        if let Ok(import) = ledger.import(id).await {
            let import = import.context("the staged rows are gone; run this again")?;
            let (fates, waiting) = (import.fates, import.waiting);
            if state == JobState::Done {
                drop(progress);
                (import.rejections.iter())
                    .for_each(|(line, why)| rejections.add_staged(*line, why));
                return Ok(fates);
            }
            let done = fates.total();
            progress.set_message(format!("{done} of {} rows done", done + waiting));
        }
        sleep(POLL).await;
    }
}
