//! Each round suspends one user, restores the one of the round before, and erases a third.

use std::time::Duration;

use anyhow::{Result, ensure};
use like_wire::{JobState, JobType};
use rand::{Rng, rngs::StdRng};
use reqwest::Method;
use serde_json::json;
use tokio::time::sleep;

use super::history::{Job, SUBJECTS};
use crate::{
    caller::{Caller, Exchange},
    history::Time,
};

const SHORTEST_POLL: Duration = Duration::from_millis(50);

/// Returns when the round's jobs are done. If a fault is coming, in about `lead`, some start just
/// before it and the others just after. It has no deadline, since the fault may be a long one.
pub async fn run(
    callers: [Caller; 2],
    round: u64,
    lead: Option<Duration>,
    mut random: StdRng,
) -> Result<()> {
    let (callers, recorder) = (&callers, &callers[0].recorder);
    let began = recorder.now();
    let mut job = |job_type, rounds_ago: u64| {
        let subjects = SUBJECTS.len() as u64;
        let user = SUBJECTS.start + ((round + subjects - rounds_ago) % subjects) as u8;
        let (waits, share, first) = (
            random.random_bool(0.4),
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

/// Starts a job and follows it, through each instance in turn.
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
    let take_in = |status, body: &[u8]| {
        ensure!(matches!(status, 200 | 202), "status {status}");
        Ok(serde_json::from_slice::<like_wire::Job>(body)?)
    };
    let body = json!({ "type": job_type, "users": [user] });
    let (mut id, mut unsure) = (None, false);
    for caller in callers.iter().cycle().skip(first) {
        let http = match &id {
            None => caller.api.request(Method::POST, "/v1/jobs").json(&body),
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
        sleep(SHORTEST_POLL.max(Duration::from_nanos(recorder.now() - start) / 16)).await;
    }
    let job = &mut recorder.history().stories.jobs[place];
    (job.done, job.unsure) = (recorder.now(), unsure);
    Ok(())
}
