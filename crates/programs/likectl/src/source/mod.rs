//! The source of an import or a diff: a file, standard input or a query, copied into Postgres.

mod input;
mod reading;
mod rejections;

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
pub use reading::Reading;
pub use rejections::Rejections;

use crate::{
    console::{WrongCall, progress},
    records::Records,
};
use reading::read;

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
        records: &Records,
        only: Option<&ActionName>,
    ) -> Result<(Staging, Reading)> {
        let subjects = records.subjects();
        let schema = Schema {
            only: subjects.iter().position(|s| Some(&s.action) == only),
            subjects,
            users: records.config.user_ids,
            now: now(),
        };
        let options = input.settle(self.options.clone());
        let mut staging = records.ledger.stage().await.context(
            "staging needs Postgres at database_url, and the right to create temporary tables",
        )?;
        let (name, progress) = (input.name.clone(), progress("reading"));
        let (source, feeding) = input.start();
        let (sender, mut batches) = mpsc::channel(4);
        let (result, outcome) = tokio::sync::oneshot::channel();
        let shown = progress.clone();
        // Not one of the runtime's threads: it would wait for a read of standard input at exit.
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
        let reading = outcome.await?.context(name)?;
        if reading.read > 0 && reading.skipped == reading.read {
            bail!("--where matches none of the {} rows", reading.read);
        }
        staging.analyze().await?;
        let is_tally = |name| records.config.action(name).is_some_and(|a| a.is_tally());
        if reading.actions.iter().any(is_tally)
            && let Some((item, one, other)) = staging.clashing_totals().await?
        {
            bail!(
                "lines {one} to {other} give the item {item:?} different totals. Add them up in \
                 the source, or pick rows with --where"
            );
        }
        Ok((staging, reading))
    }

    /// Says what `--trim` lets go, and fails without it.
    pub fn allow(&self, action: &ActionName, cap: u32, over: &OverCap) -> Result<String> {
        let (user, total) = &over.worst;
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
            (None, None) => bail!(WrongCall(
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
