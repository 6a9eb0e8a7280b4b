//! CSV and its relatives.

use std::io::{self, Chain, Read, Take};

use csv::{ByteRecord, ReaderBuilder};
use csv_nose::Sniffer;

use super::{MAX_RECORD_BYTES, Record, UNDECODED};
use crate::{FileError, Format, Options};

/// A sentinel record after the file's last. If it ends up inside a cell, a quote was never closed.
const END: &[u8] = b"\n\0end\n";
const SNIFFED_LINES: usize = 50;
const UNCLOSED: &str = "a quote opens here and is never closed. If quotes are ordinary \
    characters in this file, as from mysql or Postgres's text COPY, add --format escaped";
const TWO_LINES: &str = "a quoted cell goes on in the next line. Add --format tsv if that is \
    meant, or --format escaped if the file is from mysql or Postgres's text COPY";

/// The text and then [`END`], with a limit on what one record may take of it.
type Source = Take<Chain<Box<dyn Read>, &'static [u8]>>;

pub struct Delimited {
    reader: csv::Reader<Source>,
    raw: ByteRecord,
    escaped: bool,
    /// The file has tabs, and nobody has said whether it has quotes or backslash escapes.
    pub undecided: bool,
}

impl Delimited {
    pub fn new(text: Box<dyn Read>, sample: &str, options: &Options) -> Result<Self, FileError> {
        let delimiter = match (options.delimiter, options.format) {
            (Some(delimiter), _) => delimiter,
            (None, Some(Format::Tsv | Format::Escaped)) => b'\t',
            (None, _) => sniff(sample)?,
        };
        let escaped = options.format == Some(Format::Escaped);
        let reader = ReaderBuilder::new()
            .delimiter(delimiter)
            .quoting(!escaped)
            .has_headers(false)
            .flexible(true)
            .from_reader(text.chain(END).take(0));
        Ok(Self {
            reader,
            raw: ByteRecord::new(),
            escaped,
            undecided: delimiter == b'\t' && options.format.is_none(),
        })
    }

    pub fn read(&mut self, record: &mut Record) -> Result<bool, FileError> {
        loop {
            self.reader.get_mut().set_limit(MAX_RECORD_BYTES);
            let more = self.reader.read_byte_record(&mut self.raw);
            let more = more.map_err(io::Error::from)?;
            let bytes = self.raw.as_slice();
            let breaks = bytes.iter().filter(|&&byte| byte == b'\n').count() as u64;
            let next_line = self.reader.position().line();
            if self.reader.get_ref().limit() == 0 {
                let problem = format!("the row is over {} MiB long", MAX_RECORD_BYTES >> 20);
                let problem = if breaks > 0 { UNCLOSED } else { &problem };
                return Err(FileError::at(next_line - breaks, problem));
            }
            if bytes.ends_with(END) {
                return Err(FileError::at(next_line - breaks, UNCLOSED));
            }
            if !more {
                return Ok(false);
            }
            record.line = next_line - breaks - 1;
            if breaks > 0 && self.undecided {
                return Err(FileError::at(record.line, TWO_LINES));
            }
            if bytes != END.trim_ascii() {
                self.decode(record);
                if !is_blank_or_footer(record) {
                    return Ok(true);
                }
            }
        }
    }

    fn decode(&self, record: &mut Record) {
        record.cells.clear();
        for (column, cell) in self.raw.iter().enumerate() {
            match str::from_utf8(cell) {
                Ok(cell) if self.escaped => record.cells.push_field(&unescape(cell)),
                Ok(cell) => record.cells.push_field(cell),
                Err(_) => {
                    record.cells.push_field(&String::from_utf8_lossy(cell));
                    record.flaws.push((column, UNDECODED));
                }
            }
        }
    }
}

/// The dialect is taken from the sample's last lines, which are past any title.
fn sniff(sample: &str) -> Result<u8, FileError> {
    let lines: Vec<&str> = (sample.lines().filter(|line| !line.trim().is_empty())).collect();
    let is_rule = |line: &&str| line.contains("-+-") && line.chars().all(|c| "-+".contains(c));
    if lines.iter().take(5).any(is_rule) {
        return Err(FileError::Unclear(
            "this is a table drawn for the eye, whose cells may be padded or cut. Write it with \
             `psql --csv` or `mysql --batch`, or read Postgres itself with --from and --query"
                .into(),
        ));
    }
    if lines.is_empty() {
        return Ok(b',');
    }
    let last = lines[lines.len().saturating_sub(SNIFFED_LINES)..].join("\n");
    let found = Sniffer::new().sniff_bytes(last.as_bytes());
    let found = found.map_err(|error| FileError::Unclear(format!("{error}; give --delimiter")))?;
    Ok(found.dialect.delimiter)
}

/// An empty row, or what psql and pg_dump write below the data.
fn is_blank_or_footer(record: &Record) -> bool {
    let is_row_count = |cell: &str| {
        let inner = cell.strip_prefix('(').and_then(|c| c.split_once(' '));
        matches!(inner, Some((n, "rows)" | "row)")) if n.parse::<u64>().is_ok())
    };
    match record.width() {
        0 => true,
        1 => record.trimmed(0) == "\\." || is_row_count(record.trimmed(0)),
        _ => false,
    }
}

fn unescape(cell: &str) -> String {
    if cell == "\\N" {
        return String::new();
    }
    let mut plain = String::with_capacity(cell.len());
    let mut chars = cell.chars();
    while let Some(next) = chars.next() {
        plain.push(match next {
            '\\' => match chars.next() {
                Some('0') => '\0',
                Some('b') => '\x08',
                Some('f') => '\x0c',
                Some('n') => '\n',
                Some('r') => '\r',
                Some('t') => '\t',
                Some('v') => '\x0b',
                other => other.unwrap_or('\\'),
            },
            other => other,
        });
    }
    plain
}
