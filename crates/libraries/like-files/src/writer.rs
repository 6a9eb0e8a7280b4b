//! Writes exports, in forms that the reader takes back unchanged.

use std::{
    borrow::Cow,
    io::{self, BufWriter, Write},
};

use like_events::{Id, IdType};

use crate::{Fact, Subject, cells::escape_for_csv, format_time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum OutputFormat {
    Csv,
    Jsonl,
}

/// What an export is of, which decides its columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Toggle,
    Tally,
    Everything,
    User,
}

#[derive(Clone, Copy)]
enum Column {
    Kind,
    Action,
    Item,
    User,
    At,
    Count,
    State,
}

impl Shape {
    fn columns(self) -> &'static [Column] {
        use Column::*;
        match self {
            Self::Toggle => &[Item, User, At],
            Self::Tally => &[Item, Count],
            Self::Everything => &[Kind, Action, Item, User, At, Count],
            Self::User => &[Kind, Action, Item, User, At, State],
        }
    }
}

impl Column {
    fn name(self) -> &'static str {
        ["kind", "action", "item", "user", "at", "count", "state"][self as usize]
    }
}

pub struct Exported<'a> {
    pub subject: &'a Subject,
    pub item: Id,
    pub fact: Fact,
    /// The edge is held for a suspended user, and is in no count.
    pub suspended: bool,
}

enum Output<W: Write> {
    Csv(Box<csv::Writer<W>>),
    Jsonl(BufWriter<W>),
}

pub struct Writer<W: Write> {
    output: Output<W>,
    columns: &'static [Column],
    users: IdType,
}

impl<W: Write> Writer<W> {
    pub fn new(to: W, format: OutputFormat, shape: Shape, users: IdType) -> io::Result<Self> {
        let columns = shape.columns();
        let output = match format {
            OutputFormat::Jsonl => Output::Jsonl(BufWriter::new(to)),
            OutputFormat::Csv => {
                let mut csv = csv::Writer::from_writer(to);
                let names = columns.iter().map(|column| column.name());
                csv.write_record(names).map_err(io_error)?;
                Output::Csv(csv.into())
            }
        };
        Ok(Self {
            output,
            columns,
            users,
        })
    }

    pub fn write(&mut self, row: &Exported) -> io::Result<()> {
        let is_csv = matches!(self.output, Output::Csv(_));
        let cells = (self.columns.iter()).map(|&column| cell(row, column, self.users, is_csv));
        match &mut self.output {
            Output::Csv(csv) => {
                for cell in cells {
                    (csv.write_field(cell.unwrap_or_default().as_bytes())).map_err(io_error)?;
                }
                csv.write_record(None::<&[u8]>).map_err(io_error)
            }
            Output::Jsonl(lines) => {
                let mut before = '{';
                for (column, cell) in self.columns.iter().zip(cells) {
                    let value = match (column, cell) {
                        (Column::Count, Some(digits)) => digits.into_owned(),
                        // Escaped, it cannot be mistaken for the mark of undecoded bytes.
                        (_, cell) => serde_json::to_string(&cell)?.replace('\u{fffd}', "\\ufffd"),
                    };
                    write!(lines, "{before}\"{}\":{value}", column.name())?;
                    before = ',';
                }
                lines.write_all(b"}\n")
            }
        }
    }

    pub fn finish(self) -> io::Result<()> {
        match self.output {
            Output::Csv(mut csv) => csv.flush(),
            Output::Jsonl(mut lines) => lines.flush(),
        }
    }
}

fn cell<'a>(row: &'a Exported, column: Column, users: IdType, csv: bool) -> Option<Cow<'a, str>> {
    let id = |id: &'a Id, ids| match ids {
        IdType::Text if csv => escape_for_csv(id.as_str()),
        _ => id.as_str().into(),
    };
    Some(match (column, &row.fact) {
        (Column::Kind, _) => row.subject.action.kind().into(),
        (Column::Action, _) => row.subject.action.action().into(),
        (Column::Item, _) => id(&row.item, row.subject.ids),
        (Column::User, Fact::Edge { user, .. }) => id(user, users),
        (Column::At, Fact::Edge { at, .. }) if *at != 0 => format_time(*at).into(),
        (Column::Count, Fact::Total(total)) => total.to_string().into(),
        (Column::State, _) if row.suspended => "suspended".into(),
        (Column::State, _) => "active".into(),
        _ => return None,
    })
}

/// Keeps the kind, so that the caller can tell a closed pipe from a full disk.
fn io_error(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}
