//! `erase-users`, `erase-items`, `suspend` and `restore`.

use std::{fmt, path::PathBuf};

use anyhow::{Context, Result, bail};
use like_client::{
    Polling,
    wire::{Job, JobRequest, JobState},
};
use like_events::{Id, IdType};
use like_files::{IdListOptions, read_ids};
use serde::Serialize;

use crate::{
    console::{Console, UsageError},
    jobs::Follower,
    source::Input,
    target::Target,
};

const IDS_PER_JOB: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    #[arg(
        value_name = "ID",
        required_unless_present = "file",
        allow_negative_numbers = true
    )]
    ids: Vec<String>,
    /// In place of ids: a file with one on each line. "-" is standard input.
    #[arg(long, conflicts_with = "ids")]
    file: Option<PathBuf>,
    #[command(flatten)]
    options: IdListOptions,
}

#[derive(Serialize)]
struct Report {
    ids: usize,
    changed: i64,
    jobs: Vec<Job>,
}

impl Args {
    /// Returns each id once, in its canonical spelling. Fails if any id is invalid.
    fn ids(&self, ids: IdType) -> Result<Vec<Id>> {
        let mut list = match &self.file {
            Some(path) => {
                let input = Input::file(path)?;
                let name = input.name.clone();
                read_ids(input.start().0, ids, &self.options).context(name)?
            }
            None => {
                let wrong = |id, error| UsageError(format!("the id {id:?} {error}"));
                let parsed = (self.ids.iter()).map(|id| ids.parse(id).map_err(|e| wrong(id, e)));
                parsed.collect::<Result<_, _>>()?
            }
        };
        if list.is_empty() {
            bail!("the file has no id");
        }
        list.sort_unstable();
        list.dedup();
        Ok(list)
    }
}

pub async fn erase_users(args: Args, target: &Target, console: &Console) -> Result<bool> {
    let users = args.ids(target.config()?.user_ids)?;
    let those = describe(&users, "user");
    console.confirm(&format!(
        "This erases {those}: their edges, the follows of them and every trace of their ids. It \
         cannot be undone."
    ))?;
    let request = |users| JobRequest::EraseUsers { users };
    run(&users, request, target, console).await
}

pub async fn suspend(args: Args, target: &Target, console: &Console) -> Result<bool> {
    let users = args.ids(target.config()?.user_ids)?;
    let those = describe(&users, "user");
    console.confirm(&format!(
        "This suspends {those}: their writes are refused, and their edges leave every count until \
         they are restored."
    ))?;
    let request = |users| JobRequest::SuspendUsers { users };
    run(&users, request, target, console).await
}

pub async fn restore(args: Args, target: &Target, console: &Console) -> Result<bool> {
    let users = args.ids(target.config()?.user_ids)?;
    let request = |users| JobRequest::RestoreUsers { users };
    run(&users, request, target, console).await
}

pub async fn erase_items(
    kind: String,
    args: Args,
    target: &Target,
    console: &Console,
) -> Result<bool> {
    let ids = target.config()?.kinds.get(&kind).map(|kind| kind.ids);
    let items =
        args.ids(ids.ok_or_else(|| UsageError(format!("{kind:?} is not a configured kind")))?)?;
    let those = describe(&items, &format!("{kind} item"));
    console.confirm(&format!(
        "This erases every edge and tally of {those}. It cannot be undone."
    ))?;
    let request = |items| JobRequest::EraseItems {
        kind: kind.clone(),
        items,
    };
    run(&items, request, target, console).await
}

/// Such as `2 users ("7", "8")`.
fn describe(ids: &[Id], noun: &str) -> String {
    let first = Vec::from_iter(ids.iter().take(3).map(|id| format!("{:?}", id.as_str())));
    let plural = if ids.len() == 1 { "" } else { "s" };
    let rest = if ids.len() > first.len() { ", …" } else { "" };
    format!("{} {noun}{plural} ({}{rest})", ids.len(), first.join(", "))
}

async fn run(
    ids: &[Id],
    request: impl Fn(Vec<String>) -> JobRequest,
    target: &Target,
    console: &Console,
) -> Result<bool> {
    let client = target.client()?;
    let mut follower = Follower::new(&client, "starting");
    let mut jobs = Vec::new();
    for ids in ids.chunks(IDS_PER_JOB) {
        let request = request(ids.iter().map(Id::to_string).collect());
        jobs.push(follower.start(&request).await?);
    }
    let (total, mut changed) = (jobs.len(), 0);
    let polling = Polling::start();
    for (done, job) in jobs.iter_mut().enumerate() {
        while follower.refresh(job).await? == JobState::Running {
            let changed = changed + job.changed;
            let message = format!("{done} of {total} jobs done, {changed} changes");
            follower.progress.set_message(message);
            polling.pause().await;
        }
        changed += job.changed;
    }
    drop(follower);
    let all_done = jobs.iter().all(|job| job.state == JobState::Done);
    console.report(&Report {
        ids: ids.len(),
        changed,
        jobs,
    })?;
    Ok(all_done)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "ids: {}", self.ids)?;
        writeln!(f, "edges and tallies changed: {}", self.changed)?;
        for job in self.jobs.iter().filter(|job| job.state == JobState::Failed) {
            let problem = job.problem.as_deref().unwrap_or_default();
            writeln!(f, "the job {} failed: {problem}", job.id)?;
        }
        Ok(())
    }
}
