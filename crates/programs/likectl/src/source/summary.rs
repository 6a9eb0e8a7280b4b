//! Reads a source to its end, and sums up what it held.

use std::{collections::BTreeSet, fmt, io::Read};

use anyhow::{Context, Result};
use like_core::ActionName;
use like_files::{Fact, Found, Options, Reader, Schema, format_time};
use like_ledger::SourceRows;
use serde::{Serialize, Serializer};
use tokio::sync::mpsc;
use xxhash_rust::xxh3::Xxh3;

use super::Rejections;

const BATCH_BYTES: usize = 512 << 10;

#[derive(Default, Serialize)]
pub struct Summary {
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

/// Sends the good rows to `batches`. It blocks.
pub fn read(
    source: Box<dyn Read + Send>,
    options: Options,
    schema: Schema,
    batches: &mpsc::Sender<SourceRows>,
    progress: &indicatif::ProgressBar,
) -> Result<Summary> {
    let actions: Vec<ActionName> = schema.subjects.iter().map(|s| s.action.clone()).collect();
    let numbers: Vec<i32> = actions.iter().map(ActionName::number).collect();
    let mut reader = Reader::open(source, options, schema)?;
    let (mut summary, mut rows) = (Summary::default(), SourceRows::default());
    let (mut hash, mut subjects) = (Xxh3::new(), BTreeSet::new());
    let mut send = |rows: SourceRows, read: i64| {
        hash.update(rows.bytes());
        progress.set_message(format!("read {read} rows"));
        batches.blocking_send(rows).ok().context("staging stopped")
    };
    while let Some(found) = reader.read()? {
        summary.read += 1;
        let row = match found {
            Found::Row(row) => row,
            Found::Skipped => {
                summary.skipped += 1;
                continue;
            }
            Found::Rejected(row) => {
                progress.suspend(|| summary.rejections.add(row));
                continue;
            }
        };
        let (user, value) = match &row.fact {
            Fact::Edge { user, at } => {
                if *at != 0 {
                    let [first, last] = summary.times.unwrap_or([*at; 2]);
                    summary.times = Some([first.min(*at), last.max(*at)]);
                }
                (Some(user), *at)
            }
            Fact::Total(total) => (None, *total),
        };
        subjects.insert(row.subject);
        rows.push(row.line, numbers[row.subject], &row.item, user, value);
        if rows.bytes().len() >= BATCH_BYTES {
            send(std::mem::take(&mut rows), summary.read)?;
        }
    }
    send(rows, summary.read)?;
    let columns = reader.columns().into_iter();
    summary.columns = (columns.map(|(role, column)| (role.into(), column.into()))).collect();
    summary.actions = subjects.iter().map(|&s| actions[s].clone()).collect();
    summary.fingerprint = hash.digest128();
    Ok(summary)
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = |role| Some(format!("{role} {}", self.columns.get(role)?.as_str()?));
        let roles = ["item", "user", "time", "total"];
        let columns = Vec::from_iter(roles.into_iter().filter_map(column)).join(", ");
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
