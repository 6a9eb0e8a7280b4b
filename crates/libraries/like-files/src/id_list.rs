//! A list of ids to act on. Nothing is guessed and no row is skipped, since the act cannot be undone.

use std::io::Read;

use encoding_rs::Encoding;
use like_events::{Id, IdType};

use crate::{
    FileError, Options,
    cells::{Bad, Spelling},
    layout::Columns,
    names::{Role, normalized},
    options,
    records::{Record, Records},
    shown,
};

/// How far down a header is looked for.
const TITLE_ROWS: usize = 20;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the file")]
pub struct IdListOptions {
    /// The column of ids, if there are several: a name, or a number from 1.
    #[arg(long, value_name = "COL", requires = "file")]
    pub column: Option<String>,
    /// What separates the columns: one character, or "tab".
    #[arg(long, value_name = "CHAR", value_parser = options::delimiter, requires = "file")]
    pub delimiter: Option<u8>,
    /// The encoding of a file that is not UTF-8 and has no BOM.
    #[arg(long, value_name = "NAME", value_parser = options::encoding, requires = "file")]
    pub encoding: Option<&'static Encoding>,
    /// The first row holds the columns' names.
    #[arg(long, conflicts_with = "no_header", requires = "file")]
    pub header: bool,
    /// The first row is data.
    #[arg(long, requires = "file")]
    pub no_header: bool,
    /// Take text ids exactly as they are.
    #[arg(long, conflicts_with = "strip", requires = "file")]
    pub verbatim: bool,
    /// Drop the spaces around text ids.
    #[arg(long, requires = "file")]
    pub strip: bool,
}

pub fn read_ids(
    source: Box<dyn Read>,
    ids: IdType,
    options: &IdListOptions,
) -> Result<Vec<Id>, FileError> {
    let dialect = Options {
        delimiter: options.delimiter,
        encoding: options.encoding,
        ..Options::default()
    };
    let mut records = Records::open(source, &dialect)?;
    let mut rows = Vec::new();
    let mut record = Record::default();
    while rows.len() < TITLE_ROWS && records.read(&mut record)? {
        rows.push(record.clone());
    }
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    let columns = match records.keys() {
        Some(keys) => Columns::named(keys.to_vec()),
        None => {
            let above = options.header(&rows, ids)?.map_or(0, |place| place + 1);
            let header = rows.drain(..above).next_back();
            match header.filter(|row| !row.is_comment()) {
                Some(header) => Columns::of(&header),
                None => Columns {
                    names: Vec::new(),
                    width: rows.first().map_or(1, Record::width),
                },
            }
        }
    };
    let column = match &options.column {
        Some(given) => columns.find("--column", given)?,
        None if columns.width == 1 => 0,
        None => {
            return Err(FileError::Unclear(format!(
                "give --column: {}",
                columns.describe()
            )));
        }
    };
    let spelling = Spelling {
        verbatim: options.verbatim || records.keys().is_some(),
        strip: options.strip,
        undecided: false,
    };
    let id = |row: &Record| id(row, column, &columns, |cell| spelling.id(ids, cell));
    let mut list: Vec<Id> = rows.iter().map(id).collect::<Result<_, _>>()?;
    while records.read(&mut record)? {
        list.push(id(&record)?);
    }
    Ok(list)
}

fn id(
    record: &Record,
    column: usize,
    columns: &Columns,
    read: impl Fn(&str) -> Result<Id, Bad>,
) -> Result<Id, FileError> {
    let cell = record.cells.get(column).unwrap_or_default();
    let flaw = record.flaws.iter().find(|(of, _)| *of == column);
    let problem = match (&record.broken, flaw, read(cell)) {
        (Some(cause), ..) => cause.clone(),
        _ if record.width() > columns.width => {
            format!(
                "the file has {} columns, and this row {}",
                columns.width,
                record.width()
            )
        }
        (_, Some((_, flaw)), _) => format!("the id {} {flaw}", shown(cell)),
        (.., Err(Bad::Wrong(why) | Bad::Ambiguous(why))) => format!("the id {} {why}", shown(cell)),
        (.., Ok(id)) => return Ok(id),
    };
    Err(FileError::at(record.line, problem))
}

impl IdListOptions {
    /// The place among a file's first rows of the last one above its ids, if there is one.
    fn header(&self, top: &[Record], ids: IdType) -> Result<Option<usize>, FileError> {
        if self.no_header {
            return Ok(None);
        }
        if let Some(name) = (self.column.as_ref()).filter(|given| given.parse::<usize>().is_err()) {
            let names_it =
                |row: &Record| row.cells.iter().any(|c| normalized(c) == normalized(name));
            return Ok(top.iter().position(names_it).or(Some(0)));
        }
        if self.header {
            return Ok(top.iter().position(|row| !row.is_comment()));
        }
        let is_a_name = |cell: &str| {
            let name = normalized(cell);
            let mut roles = [Role::User, Role::Item].into_iter();
            name.ends_with("id")
                || name.ends_with("ids")
                || roles.any(|role| role.rank(&name, None).is_some())
        };
        let is_words = |row: &&Record| {
            row.is_comment() || !row.cells.as_slice().contains(|c: char| c.is_ascii_digit())
        };
        match (ids, &top[0]) {
            (IdType::Text, first) if first.is_comment() || first.cells.iter().any(is_a_name) => {
                let problem = "this may be a header or the first id. Add --header or --no-header";
                Err(FileError::at(first.line, problem))
            }
            (IdType::Text, _) => Ok(None),
            _ => Ok(top.iter().take_while(is_words).count().checked_sub(1)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8], ids: IdType, column: Option<&str>) -> Result<String, String> {
        let options = IdListOptions {
            column: column.map(Into::into),
            ..Default::default()
        };
        let source = Box::new(std::io::Cursor::new(bytes.to_vec()));
        let list = read_ids(source, ids, &options).map_err(|error| error.to_string())?;
        Ok(list.iter().map(Id::as_str).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn a_list_as_people_save_it_gives_the_same_ids() {
        let utf16: Vec<u8> = "\u{feff}7\r\n80\r\n"
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for (file, column) in [
            (&b"7\n80"[..], None),
            (b"\xef\xbb\xbfUser ID\r\n 7 \r\n\r\n080\r\n", None),
            (b"# bots, found on 2 May\n7\n80\n", None),
            (b"Bot report\n\nuser_id\n7\n80\n", None),
            (
                b"Report of 2 May\nname,user_id\nann,7\nbob,80\n",
                Some("user_id"),
            ),
            (&utf16, None),
            (b"name;user_id\nann;7\nbob;80\n", Some("User ID")),
            (b"ann\t7\nbob\t80\n", Some("2")),
            (b"{\"id\":7}\n{\"id\":\"80\"}\n", None),
        ] {
            assert_eq!(
                read(file, IdType::Int, column).as_deref(),
                Ok("7 80"),
                "{}",
                file.escape_ascii()
            );
        }
    }

    #[test]
    fn a_list_that_could_mean_two_things_names_the_cause() {
        for (file, ids, cause) in [
            ("7,1\n8,2\n", IdType::Int, "give --column"),
            ("7\n9.0072E+15\n", IdType::Int, "line 2"),
            ("7x\n8\n", IdType::Int, "line 1"),
            ("user_id\nann\n", IdType::Text, "--header or --no-header"),
            ("ann\nbob \n", IdType::Text, "--strip"),
        ] {
            let error = read(file.as_bytes(), ids, None).unwrap_err();
            assert!(error.contains(cause), "{file:?}: {error}");
        }
    }
}
