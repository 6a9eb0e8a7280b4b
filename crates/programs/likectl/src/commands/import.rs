use std::fmt;

use anyhow::Result;
use like_ledger::RowOutcomes;
use serde::Serialize;

use crate::{
    console::{Console, progress},
    jobs::run_import,
    ledger::OpenLedger,
    service::{catch_up, require_usable},
    source::{SourceArgs, Summary},
    target::Target,
};

#[derive(clap::Args)]
pub struct Args {
    /// Such as post.like. Leave it out for an export of everything, whose rows name their own.
    #[arg(value_name = "KIND.ACTION")]
    action: Option<String>,
    /// Read and check the rows and say what would be done, but write nothing.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Serialize)]
struct Report {
    dry_run: bool,
    #[serde(flatten)]
    summary: Summary,
    #[serde(flatten)]
    outcomes: RowOutcomes,
    notes: Vec<String>,
}

pub async fn run(mut args: Args, target: &Target, console: &Console) -> Result<bool> {
    let opened = OpenLedger::open(target).await?;
    let is_file = |word: &mut String| opened.action(word).is_err();
    if args.source.file.is_none() && args.source.from.is_none() {
        args.source.file = args.action.take_if(is_file).map(Into::into);
    }
    let only = args.action.as_deref().map(|name| opened.action(name));
    let only = only.transpose()?.map(|action| &action.name);
    let input = args.source.open().await?;
    let client = (!args.dry_run).then(|| target.client()).transpose()?;
    if let Some(client) = &client {
        require_usable(client).await?;
    }
    let (mut staging, mut summary) = args.source.load(input, &opened, only).await?;
    let unreadable = summary.rejections.count;
    let mut notes = Vec::new();
    let mut unfinished = None;
    if let Some(client) = &client {
        unfinished = staging.unfinished(summary.fingerprint).await?;
        if unfinished.is_none() {
            catch_up(client).await?;
        }
    }

    let mut outcomes = RowOutcomes::default();
    if unfinished.is_some() {
        notes.push("this went on with an earlier run, and the numbers are for both".into());
    } else {
        let progress = progress("sorting");
        for action in (summary.actions.iter()).filter_map(|name| opened.config.action(name)) {
            if let Some(cap) = action.max_per_user
                && let Some(over) = staging.over_cap(&action.name, cap).await?
            {
                notes.push(args.source.check_trim(&action.name, cap, &over)?);
            }
        }
        let mut sorted = 0u64;
        let seen = |line, cause: Option<&str>| {
            sorted += 1;
            if sorted.is_multiple_of(10_000) {
                progress.set_message(format!("staged {sorted} rows"));
            }
            if let Some(cause) = cause {
                progress.suspend(|| summary.rejections.add_staged(line, cause));
            }
        };
        outcomes = staging
            .classify_rows(&opened.config, !args.dry_run, seen)
            .await?;
    }
    if let Some(client) = &client {
        let staged = staging.commit(Some(summary.fingerprint), outcomes);
        if let Some(import) = staged.await?.or(unfinished) {
            outcomes = run_import(
                client,
                &opened.ledger.imports,
                import,
                &mut summary.rejections,
            )
            .await?;
        }
    }
    outcomes.rejected += unreadable;
    console.report(&Report {
        dry_run: args.dry_run,
        summary,
        outcomes,
        notes,
    })?;
    Ok(outcomes.rejected == 0)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            summary, outcomes, ..
        } = self;
        write!(
            f,
            "{summary}{} rows read: {} {}, {} already there, {} rejected",
            summary.read,
            outcomes.added,
            if self.dry_run { "to add" } else { "added" },
            outcomes.already_there,
            outcomes.rejected
        )?;
        if outcomes.superseded > 0 {
            write!(f, ", {} superseded by a later write", outcomes.superseded)?;
        }
        if summary.skipped > 0 {
            write!(f, ", {} left out by --where", summary.skipped)?;
        }
        writeln!(f, ".")?;
        if self.dry_run {
            writeln!(f, "This was a dry run, so nothing was written.")?;
        }
        (self.notes.iter()).try_for_each(|note| writeln!(f, "note: {note}"))
    }
}
