//! The source of an import or a diff: a file, standard input or a query, copied into Postgres.

mod input;
mod rejections;

use std::{collections::BTreeSet, fmt, io::Read, path::PathBuf};

use anyhow::{Context, Result, bail};
use like_files::{Fact, Found, Options, Reader, Schema, format_time};
use like_ledger::{OverCap, SourceRows, Staging};
use like_log::ActionName;
use serde::{Serialize, Serializer};
use tokio::sync::mpsc;
use xxhash_rust::xxh3::Xxh3;

pub use input::Input;
pub use rejections::Rejections;

use crate::{
    console::{WrongCall, progress},
    records::{Records, now},
};

const BATCH_BYTES: usize = 512 << 10;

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

/// What reading a source has shown.
#[derive(Default, Serialize)]
pub struct Reading {
    pub read: i64,
    /// Left out by `--where`.
    pub skipped: i64,
    /// Each role with its column.
    pub columns: serde_json::Map<String, serde_json::Value>,
    /// The first and the last of the rows' times.
    #[serde(serialize_with = "span")]
    pub times: Option<[i64; 2]>,
    pub rejections: Rejections,
    #[serde(skip)]
    pub actions: Vec<ActionName>,
    #[serde(skip)]
    pub fingerprint: u128,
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

fn read(
    source: Box<dyn Read + Send>,
    options: Options,
    schema: Schema,
    batches: &mpsc::Sender<SourceRows>,
    progress: &indicatif::ProgressBar,
) -> Result<Reading> {
    let actions: Vec<ActionName> = schema.subjects.iter().map(|s| s.action.clone()).collect();
    let numbers: Vec<i32> = actions.iter().map(ActionName::number).collect();
    let mut reader = Reader::open(source, options, schema)?;
    let (mut reading, mut rows) = (Reading::default(), SourceRows::default());
    let (mut hash, mut subjects) = (Xxh3::new(), BTreeSet::new());
    let mut send = |rows: SourceRows, read: i64| {
        hash.update(rows.bytes());
        progress.set_message(format!("read {read} rows"));
        batches.blocking_send(rows).ok().context("staging stopped")
    };
    while let Some(found) = reader.read()? {
        reading.read += 1;
        let row = match found {
            Found::Row(row) => row,
            Found::Skipped => {
                reading.skipped += 1;
                continue;
            }
            Found::Rejected(row) => {
                progress.suspend(|| reading.rejections.add(row));
                continue;
            }
        };
        let (user, value) = match &row.fact {
            Fact::Edge { user, at } => {
                if *at != 0 {
                    let [first, last] = reading.times.unwrap_or([*at; 2]);
                    reading.times = Some([first.min(*at), last.max(*at)]);
                }
                (Some(user), *at)
            }
            Fact::Total(total) => (None, *total),
        };
        subjects.insert(row.subject);
        rows.push(row.line, numbers[row.subject], &row.item, user, value);
        if rows.bytes().len() >= BATCH_BYTES {
            send(std::mem::take(&mut rows), reading.read)?;
        }
    }
    send(rows, reading.read)?;
    let columns = reader.columns().into_iter();
    reading.columns = (columns.map(|(role, column)| (role.into(), column.into()))).collect();
    reading.actions = subjects.iter().map(|&s| actions[s].clone()).collect();
    reading.fingerprint = hash.digest128();
    Ok(reading)
}

impl fmt::Display for Reading {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = |role| Some(format!("{role} {}", self.columns.get(role)?.as_str()?));
        let columns = ["item", "user", "time", "total"]
            .into_iter()
            .filter_map(column);
        let columns = columns.collect::<Vec<_>>().join(", ");
        match self.times.map(|times| times.map(format_time)) {
            _ if self.read == 0 => writeln!(f, "The source has no rows."),
            Some([first, last]) => writeln!(f, "Columns: {columns}. Times: {first} to {last}."),
            None => writeln!(f, "Columns: {columns}."),
        }
    }
}

fn span<S: Serializer>(times: &Option<[i64; 2]>, to: S) -> Result<S::Ok, S::Error> {
    times.map(|times| times.map(format_time)).serialize(to)
}
