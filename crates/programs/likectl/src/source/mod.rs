//! The source of an import or a diff: a file, standard input or a query, copied into Postgres.

mod input;
mod rejections;
mod summary;

use std::{
    path::PathBuf,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail};
use like_core::ActionName;
use like_files::{Options, Schema};
use like_ledger::{OverCap, Staging};
use tokio::sync::mpsc;

pub use input::Input;
pub use rejections::Rejections;
pub use summary::Summary;

use crate::{
    console::{UsageError, progress},
    ledger::OpenLedger,
};
use summary::read;

#[derive(clap::Args)]
pub struct SourceArgs {
    /// CSV, TSV or JSON Lines. "-" is standard input.
    pub file: Option<PathBuf>,
    /// In place of a file: a Postgres database to run --query in.
    #[arg(long, value_name = "URL", requires = "query", conflicts_with = "file")]
    pub from: Option<String>,
    /// A SELECT, which runs read-only.
    #[arg(long, value_name = "SQL", requires = "from")]
    pub query: Option<String>,
    /// Go past max_per_user, and let each user's oldest edges go.
    #[arg(long)]
    pub trim: bool,
    #[command(flatten)]
    options: Options,
}

impl SourceArgs {
    /// Copies every good row to Postgres, and reports the others as they come.
    pub async fn load(
        &self,
        input: Input,
        opened: &OpenLedger,
        only: Option<&ActionName>,
    ) -> Result<(Staging, Summary)> {
        let subjects = opened.subjects();
        let schema = Schema {
            only: subjects.iter().position(|s| Some(&s.action) == only),
            subjects,
            users: opened.config.user_ids,
            now: now(),
        };
        let options = input.adjust_options(self.options.clone());
        let mut staging = opened.ledger.imports.stage().await.context(
            "staging needs Postgres at database_url, and the right to create temporary tables",
        )?;
        let (name, progress) = (input.name.clone(), progress("reading"));
        let (source, feeding) = input.start();
        let (sender, mut batches) = mpsc::channel(4);
        let (result, outcome) = tokio::sync::oneshot::channel();
        let shown = progress.clone();
        // With `spawn_blocking`, the runtime would wait at exit for a read of standard input.
        std::thread::spawn(move || {
            drop(result.send(read(source, options, schema, &sender, &shown)))
        });
        let copying = async {
            while let Some(rows) = batches.recv().await {
                staging.copy(&rows).await.context("staging the rows")?;
            }
            Ok(())
        };
        tokio::try_join!(feeding, copying)?;
        let summary = outcome.await?.context(name)?;
        if summary.read > 0 && summary.skipped == summary.read {
            bail!("--where matches none of the {} rows", summary.read);
        }
        staging.analyze().await?;
        let is_tally = |name| opened.config.action(name).is_some_and(|a| a.is_tally());
        if summary.actions.iter().any(is_tally)
            && let Some((item, one, other)) = staging.clashing_totals().await?
        {
            bail!(
                "lines {one} to {other} give the item {item:?} different totals. Add them up in \
                 the source, or pick rows with --where"
            );
        }
        Ok((staging, summary))
    }

    /// Fails without `--trim`. With it, returns a note that says how many edges are removed.
    pub fn check_trim(&self, action: &ActionName, cap: u32, over: &OverCap) -> Result<String> {
        let (user, total) = (&over.worst_user, over.worst_total);
        let problem = format!(
            "{} users would pass max_per_user of {action}, which is {cap}; the user {user:?} would \
             have {total}",
            over.users
        );
        if !self.trim {
            bail!(
                "{problem}. Nothing was written. Raise the cap, or add --trim to let their oldest \
                 {} edges go",
                over.excess
            );
        }
        Ok(format!("{problem}. Their oldest {} edges go", over.excess))
    }

    pub async fn open(&self) -> Result<Input> {
        match (&self.file, self.from.as_ref().zip(self.query.as_ref())) {
            (Some(path), _) => Input::file(path),
            (None, Some((url, query))) => Input::query(url, query).await,
            (None, None) => bail!(UsageError(
                "give a FILE, \"-\" for standard input, or --from and --query".into()
            )),
        }
    }
}

/// In microseconds since 1970.
pub fn now() -> i64 {
    microseconds(SystemTime::now())
}

pub fn microseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_micros() as i64)
}
