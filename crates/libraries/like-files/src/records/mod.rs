//! Cuts a file into records of cells, whatever its encoding and format.

mod delimited;
mod json;
mod text;

use std::io::Read;

use csv::StringRecord;

use crate::{FileError, Format, Options};
use delimited::Delimited;
use json::JsonLines;
use text::Text;

/// Without a limit, one stray quote would take the rest of the file into memory.
const MAX_RECORD_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// Where it starts, from 1.
    pub line: u64,
    pub cells: StringRecord,
    /// Cells that cannot be used, each with the reason. It matters only if the cell is needed.
    pub flaws: Vec<(usize, &'static str)>,
    /// Why the line cannot be read as a record.
    pub broken: Option<String>,
}

impl Record {
    /// A cell without the spaces around it. One that is missing is empty.
    pub fn trimmed(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default().trim()
    }

    /// The number of cells, less empty ones at the end.
    pub fn width(&self) -> usize {
        let empty = self.cells.iter().rev().take_while(|c| c.trim().is_empty());
        self.cells.len() - empty.count()
    }

    pub fn is_comment(&self) -> bool {
        self.trimmed(0).starts_with('#')
    }
}

const UNDECODED: &str = "has bytes that are not text in the file's encoding; if the file is not \
    UTF-8, name its encoding, as in --encoding windows-1252";

const SQL_DUMP: &str = "this is an SQL dump, which likectl does not read. For Postgres, use --from \
    and --query on the database or on a restored copy, or write a file with `psql --csv`. For \
    MySQL, write one with `mysql --batch`, and for SQLite with `sqlite3 -csv -header`";

/// Whether the first line that is not an SQL comment or a psql command starts a statement.
fn is_sql(sample: &str) -> bool {
    let is_ignored =
        |line: &str| line.is_empty() || ["--", "/*", "\\"].iter().any(|s| line.starts_with(s));
    let first = sample.lines().map(str::trim).find(|line| !is_ignored(line));
    let line = first.unwrap_or_default().to_ascii_uppercase();
    let starts = |words: &[&str]| words.iter().any(|word| line.starts_with(word));
    // The second list could also begin a title, so it counts only in a line that ends a statement.
    starts(&[
        "INSERT INTO ",
        "CREATE TABLE ",
        "CREATE DATABASE ",
        "DROP TABLE ",
    ]) || (starts(&[
        "SET ", "COPY ", "BEGIN", "START ", "PRAGMA ", "LOCK ", "USE ",
    ]) && line.find(';') == Some(line.len() - 1))
}

pub enum Records {
    Delimited(Box<Delimited>),
    Json(JsonLines),
}

impl Records {
    pub fn open(source: Box<dyn Read>, options: &Options) -> Result<Self, FileError> {
        let (text, sample) = Text::open(source, options.encoding)?;
        // Far enough to pass a comment or a title.
        let opens = |bracket, next: char| {
            let lines = sample
                .lines()
                .map(str::trim)
                .filter(|line| !line.is_empty());
            let mut rests = lines.take(5).filter_map(|line| line.strip_prefix(bracket));
            rests.any(|rest| rest.is_empty() || rest.trim_start().starts_with(next))
        };
        match options.format {
            _ if is_sql(&sample) => Err(FileError::Unclear(SQL_DUMP.into())),
            None if opens('[', '{') => Err(FileError::Unclear(
                "this is a JSON array, and not an object on each line; `jq -c '.[]'` converts it"
                    .into(),
            )),
            None if opens('{', '"') => Ok(Self::Json(JsonLines::new(text))),
            Some(Format::Jsonl) => Ok(Self::Json(JsonLines::new(text))),
            _ => Ok(Self::Delimited(
                Delimited::new(text, &sample, options)?.into(),
            )),
        }
    }

    /// Reads the next record that is not empty. False at the end.
    pub fn read(&mut self, record: &mut Record) -> Result<bool, FileError> {
        record.flaws.clear();
        record.broken = None;
        match self {
            Self::Delimited(records) => records.read(record),
            Self::Json(records) => records.read(record),
        }
    }

    /// The names of the columns so far, in a format where each record names its own.
    pub fn keys(&self) -> Option<&[String]> {
        match self {
            Self::Delimited(_) => None,
            Self::Json(records) => Some(&records.keys),
        }
    }
}
