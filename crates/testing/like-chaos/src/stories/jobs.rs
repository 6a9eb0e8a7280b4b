//! Each round suspends one user, restores the one of the round before, and erases a third.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use like_wire::{JobState, JobType};
use rand::{Rng, rngs::StdRng};
use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    caller::{Caller, Exchange},
    fault::Fault,
    history::{
        Time,
        stories::{Job, SUBJECTS},
    },
};

const SHORTEST_POLL: Duration = Duration::from_millis(50);
const LONGEST_POLL: Duration = Duration::from_millis(200);

/// Returns when the round's jobs are done. If a fault is coming, in about `lead`, some start just
/// before it and the others just after. In a Postgres failover all start once the standby has
/// fallen behind. It has no deadline, since the fault may be a long one.
pub async fn run(
    callers: [Caller; 2],
    round: u64,
    fault: Option<Fault>,
    lead: Duration,
    mut random: StdRng,
) -> Result<()> {
    let (callers, recorder) = (&callers, &callers[0].recorder);
    let (began, lead) = (recorder.now(), fault.map(|_| lead));
    let fails_over = fault.is_some_and(Fault::is_postgres_failover);
    let mut job = |job_type, rounds_ago: u64| {
        let subjects = SUBJECTS.len() as u64;
        let user = SUBJECTS.start + ((round + subjects - rounds_ago) % subjects) as u8;
        let (waits, share, first) = (
            random.random_bool(0.4) || fails_over,
            random.random(),
            random.random_range(0..2),
        );
        async move {
            match lead {
                Some(_) if waits => {
                    while recorder.flow().struck <= began {
                        sleep(SHORTEST_POLL).await;
                    }
                }
                _ => sleep(lead.unwrap_or_default().mul_f64(share)).await,
            }
            see_through(callers, first, job_type, user).await
        }
    };
    tokio::try_join!(
        job(JobType::SuspendUsers, 0),
        job(JobType::RestoreUsers, 1),
        job(JobType::EraseUsers, 2),
    )
    .map(drop)
}

/// Runs a job, and notes it in the history.
async fn see_through(
    callers: &[Caller; 2],
    first: usize,
    job_type: JobType,
    user: u8,
) -> Result<()> {
    let recorder = &callers[0].recorder;
    let start = recorder.now();
    // It is noted first, so that it explains what it did even if the run ends before it does.
    let place = {
        let jobs = &mut recorder.history().stories.jobs;
        jobs.push(Job {
            job_type,
            user,
            start,
            done: Time::MAX,
            unsure: true,
        });
        jobs.len() - 1
    };
    let body = json!({ "type": job_type, "users": [user] });
    let unsure = run_to_end(callers, first, &body).await?;
    let job = &mut recorder.history().stories.jobs[place];
    (job.done, job.unsure) = (recorder.now(), unsure);
    Ok(())
}

/// Starts a job and follows it, through each instance in turn. Returns whether it may have been
/// started more than once.
pub async fn run_to_end(callers: &[Caller; 2], first: usize, body: &Value) -> Result<bool> {
    let take_in = |status, body: &[u8]| {
        ensure!(matches!(status, 200 | 202), "status {status}");
        Ok(serde_json::from_slice::<like_wire::Job>(body)?)
    };
    let (start, mut id, mut unsure) = (Instant::now(), None, false);
    for caller in callers.iter().cycle().skip(first) {
        let http = match &id {
            None => caller.api.request(Method::POST, "/v1/jobs").json(body),
            Some(id) => caller.api.request(Method::GET, &format!("/v1/jobs/{id}")),
        };
        match caller.exchange(http, take_in).await {
            Exchange::Answered(job) if job.state == JobState::Done => break,
            Exchange::Answered(job) => {
                ensure!(job.state == JobState::Running, "a job failed: {job:?}");
                id = Some(job.id);
            }
            Exchange::Unsure => unsure |= id.is_none(),
            Exchange::Unsent => {}
        }
        sleep((start.elapsed() / 16).clamp(SHORTEST_POLL, LONGEST_POLL)).await;
    }
    Ok(unsure)
}
