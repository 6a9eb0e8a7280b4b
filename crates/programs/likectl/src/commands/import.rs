use std::fmt;

use anyhow::Result;
use like_ledger::Fates;
use serde::Serialize;

use crate::{
    console::{Console, progress},
    records::Records,
    sending::send,
    service::{catch_up, require_sound},
    source::{Reading, SourceArgs},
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
    reading: Reading,
    #[serde(flatten)]
    fates: Fates,
    notes: Vec<String>,
}

pub async fn run(mut args: Args, target: &Target, console: &Console) -> Result<bool> {
    let records = Records::open(target).await?;
    let is_file = |word: &mut String| records.action(word).is_err();
    if args.source.file.is_none() && args.source.from.is_none() {
        args.source.file = args.action.take_if(is_file).map(Into::into);
    }
    let only = args.action.as_deref().map(|name| records.action(name));
    let only = only.transpose()?.map(|action| &action.name);
    let input = args.source.open().await?;
    let client = (!args.dry_run).then(|| target.client()).transpose()?;
    if let Some(client) = &client {
        require_sound(client).await?;
    }
    let (mut staging, mut reading) = args.source.load(input, &records, only).await?;
    let unreadable = reading.rejections.count;
    let mut notes = Vec::new();
    let mut unfinished = None;
    if let Some(client) = &client {
        unfinished = staging.unfinished(reading.fingerprint).await?;
        if unfinished.is_none() {
            catch_up(client).await?;
        }
    }

    let mut fates = Fates::default();
    if unfinished.is_some() {
        notes.push("this went on with an earlier run, and the numbers are for both".into());
    } else {
        let progress = progress("sorting");
        for action in reading
            .actions
            .iter()
            .filter_map(|a| records.config.action(a))
        {
            if let Some(cap) = action.max_per_user
                && let Some(over) = staging.over_cap(&action.name, cap).await?
            {
                notes.push(args.source.allow(&action.name, cap, &over)?);
            }
        }
        let mut sorted = 0u64;
        let seen = |line, cause: Option<&str>| {
            sorted += 1;
            if sorted.is_multiple_of(10_000) {
                progress.set_message(format!("staged {sorted} rows"));
            }
            if let Some(cause) = cause {
                progress.suspend(|| reading.rejections.add_staged(line, cause));
            }
        };
        fates = staging.sift(&records.config, !args.dry_run, seen).await?;
    }
    if let Some(client) = &client {
        let staged = staging.commit(Some(reading.fingerprint), fates);
        if let Some(import) = staged.await?.or(unfinished) {
            fates = send(client, &records.ledger, import, &mut reading.rejections).await?;
        }
    }
    fates.rejected += unreadable;
    console.report(&Report {
        dry_run: args.dry_run,
        reading,
        fates,
        notes,
    })?;
    Ok(fates.rejected == 0)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { reading, fates, .. } = self;
        write!(
            f,
            "{reading}{} rows read: {} {}, {} already there, {} rejected",
            reading.read,
            fates.added,
            if self.dry_run { "to add" } else { "added" },
            fates.already_there,
            fates.rejected
        )?;
        if fates.superseded > 0 {
            write!(f, ", {} superseded by a later write", fates.superseded)?;
        }
        if reading.skipped > 0 {
            write!(f, ", {} left out by --where", reading.skipped)?;
        }
        writeln!(f, ".")?;
        if self.dry_run {
            writeln!(f, "This was a dry run, so nothing was written.")?;
        }
        (self.notes.iter()).try_for_each(|note| writeln!(f, "note: {note}"))
    }
}
