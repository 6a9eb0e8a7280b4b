use std::{fmt, time::Duration};

use anyhow::{Result, ensure};
use humantime_serde::re::humantime::parse_duration;
use like_files::{format_time, parse_time};
use like_ledger::{Comparison, Difference, MissingFrom, RowOutcomes};
use serde::Serialize;
use tokio::time::sleep;

use crate::{
    console::{Console, progress},
    jobs::run_import,
    ledger::OpenLedger,
    service::{catch_up, require_usable},
    source::{Input, SourceArgs, Summary, microseconds, now},
    target::Target,
};

#[derive(clap::Args)]
pub struct Args {
    /// Such as post.like.
    #[arg(value_name = "KIND.ACTION")]
    action: String,
    /// Add to the ledger what it lacks, and remove what the source lacks.
    #[arg(long)]
    apply: bool,
    /// When the source was read from its database; writes since are ignored. The default is a
    /// file's modification time, and for a pipe or a query the moment that this command starts.
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    as_of: Option<i64>,
    /// How long the application may take to write to both sides. A query waits this long before
    /// and after it runs.
    #[arg(long, default_value = "2s", value_parser = parse_duration)]
    grace: Duration,
    /// How many differences to list for each side.
    #[arg(long, value_name = "N", default_value_t = 20)]
    show: u32,
    #[command(flatten)]
    source: SourceArgs,
}

#[derive(Serialize)]
struct Report {
    as_of: String,
    #[serde(flatten)]
    summary: Summary,
    rejected: i64,
    #[serde(flatten)]
    comparison: Comparison,
    differences: Vec<Difference>,
    applied: Option<RowOutcomes>,
    notes: Vec<String>,
    #[serde(skip)]
    time_known_by: &'static str,
}

pub async fn run(args: Args, target: &Target, console: &Console) -> Result<bool> {
    let begun = std::time::Instant::now();
    let opened = OpenLedger::open(target).await?;
    // A clock that is ahead of the service's would make new writes look like differences.
    let mut started = opened.ledger.imports.now().await?.min(now());
    if args.source.from.is_none() {
        // A pipe's writer may have read its rows as soon as this command began, so use that time.
        // A query has not run yet. The later time keeps earlier rows from counting as newer.
        started -= begun.elapsed().as_micros() as i64;
    }
    let action = opened.action(&args.action)?;
    let client = target.client()?;
    require_usable(&client).await?;
    // After the first wait, a write from before `started` is on both sides. After the second, any
    // later write that the query saw is in the ledger too, where its time shows that it is newer.
    let grace = match args.source.from {
        Some(_) => args.grace,
        None => Duration::ZERO,
    };
    sleep(grace).await;
    let input = args.source.open().await?;
    let (as_of, time_known_by) = source_time(&args, &input, started);
    let is_guess = args.as_of.is_none() && !input.is_query();
    let is_pipe = input.saved.is_none();
    let loading = args.source.load(input, &opened, Some(&action.name));
    let (mut staging, summary) = loading.await?;
    sleep(grace).await;
    catch_up(&client).await?;

    let comparing = progress("comparing");
    let comparison = staging.compare(action, as_of).await?;
    let mut differences = staging.differences(MissingFrom::Ledger, args.show).await?;
    differences.extend(staging.differences(MissingFrom::Source, args.show).await?);
    drop(comparing);
    let mut report = Report {
        as_of: format_time(as_of),
        rejected: summary.rejections.count,
        summary,
        comparison,
        differences,
        applied: None,
        notes: Vec::new(),
        time_known_by,
    };
    if is_guess && report.comparison.latest > report.summary.times.map(|[_, last]| last) {
        report.notes.push(
            "some differences come from writes that are later than every row of the source. If \
             it was dumped before the time above, they are no differences: give --as-of"
                .into(),
        );
    }
    let differs = report.comparison.ledger_lacks + report.comparison.source_lacks > 0;
    if !(args.apply && differs) {
        console.report(&report)?;
        return Ok(!differs && report.rejected == 0);
    }

    // A pipe has no modification time, and a copied file has the wrong one. If the rows have times,
    // the source was read no earlier than the last of them.
    let surely_read = (report.summary.times).map(|[_, last]| last - args.grace.as_micros() as i64);
    let is_in_doubt = is_guess && (is_pipe || surely_read.is_some());
    ensure!(
        !(is_in_doubt && report.comparison.latest > surely_read),
        "some differences come from writes that may be later than the source, and --apply would \
         undo them; give --as-of, the time at which the source was read"
    );
    ensure!(
        report.rejected == 0,
        "{} rows were rejected, and --apply would remove their edges; mend them first",
        report.rejected
    );
    ensure!(
        report.summary.read > 0,
        "the source has no rows, and --apply would remove every edge"
    );
    if let Some(cap) = action.max_per_user
        && let Some(over) = staging.over_cap_after_repair(&action.name, cap).await?
    {
        let note = args.source.check_trim(&action.name, cap, &over)?;
        report.notes.push(note);
    }
    console.confirm(&format!(
        "{report}This adds {} to {} and removes {}. Columns and .count events follow.",
        report.comparison.ledger_lacks, action.name, report.comparison.source_lacks
    ))?;
    staging.stage_repairs(&action.name).await?;
    if let Some(import) = staging.commit(None, RowOutcomes::default()).await? {
        let rejections = &mut report.summary.rejections;
        report.applied =
            Some(run_import(&client, &opened.ledger.imports, import, rejections).await?);
    }
    console.report(&report)?;
    Ok(report
        .applied
        .is_some_and(|outcomes| outcomes.rejected == 0))
}

fn source_time(args: &Args, input: &Input, started: i64) -> (i64, &'static str) {
    let (time, known_by) = match (args.as_of, input.saved) {
        (Some(given), _) => (given, "from --as-of"),
        (None, Some(saved)) => (microseconds(saved), "when the file was last written"),
        (None, None) => (started, "when this command started"),
    };
    (time.min(started), known_by)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (summary, found) = (&self.summary, &self.comparison);
        writeln!(
            f,
            "{summary}{} rows read and {} rejected, as of {} ({}).",
            summary.read, self.rejected, self.as_of, self.time_known_by
        )?;
        match (found.ledger_lacks, found.source_lacks) {
            (0, 0) => write!(f, "No differences.")?,
            (ledger, source) => write!(f, "The ledger lacks {ledger}, and the source {source}.")?,
        }
        writeln!(
            f,
            " Ignored: {} newer than the source, {} of suspended users, {} past max_per_user.",
            found.newer, found.suspended, found.capped
        )?;
        if let Some(outcomes) = self.applied {
            writeln!(
                f,
                "Mended: {} added, {} removed, {} settled by a later write, {} rejected.",
                outcomes.added,
                outcomes.removed,
                outcomes.already_there + outcomes.superseded,
                outcomes.rejected
            )?;
        }
        for lack in self.differences.iter().filter(|_| self.applied.is_none()) {
            let side = match lack.missing_from {
                MissingFrom::Ledger => "ledger",
                MissingFrom::Source => "source",
            };
            write!(f, "  the {side} lacks item {:?}", lack.item)?;
            (lack.user.iter()).try_for_each(|user| write!(f, ", user {user:?}"))?;
            (lack.line.iter()).try_for_each(|line| write!(f, " (line {line})"))?;
            writeln!(f)?;
        }
        (self.notes.iter()).try_for_each(|note| writeln!(f, "note: {note}"))
    }
}
