//! The flags that resolve what is ambiguous in a file.

use chrono_tz::Tz;
use encoding_rs::Encoding;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Reading the source")]
pub struct Options {
    /// The column of item ids: a name, or a number from 1.
    #[arg(long, value_name = "COL")]
    pub item: Option<String>,
    /// The column of user ids.
    #[arg(long, value_name = "COL")]
    pub user: Option<String>,
    /// The column of times, or "none".
    #[arg(long, value_name = "COL")]
    pub at: Option<String>,
    /// The column of a tally's totals.
    #[arg(long, value_name = "COL")]
    pub count: Option<String>,
    /// Take only rows with this value. Several for one column are alternatives.
    #[arg(long = "where", value_name = "COL=VALUE", value_parser = condition)]
    pub conditions: Vec<(String, String)>,
    /// Take every row, even if an unused column sorts them into classes.
    #[arg(long)]
    pub all_rows: bool,
    /// The file's format, if it cannot be told from the file.
    #[arg(long)]
    pub format: Option<Format>,
    /// What separates the columns: one character, or "tab".
    #[arg(long, value_name = "CHAR", value_parser = delimiter)]
    pub delimiter: Option<u8>,
    /// The encoding of a file that is not UTF-8 and has no BOM, such as windows-1252 or gbk.
    #[arg(long, value_name = "NAME", value_parser = encoding)]
    pub encoding: Option<&'static Encoding>,
    /// The first row holds the columns' names.
    #[arg(long, conflicts_with = "no_header")]
    pub header: bool,
    /// The first row is data.
    #[arg(long)]
    pub no_header: bool,
    /// How to read times that could mean two things.
    #[arg(long)]
    pub dates: Option<Dates>,
    /// The zone of times that name none, such as Asia/Shanghai. The default is UTC.
    #[arg(long, value_name = "ZONE", value_parser = zone)]
    pub timezone: Option<Tz>,
    /// Take text ids exactly as they are, even with spaces around them or spelled NULL.
    #[arg(long, conflicts_with = "strip")]
    pub verbatim: bool,
    /// Drop the spaces around text ids.
    #[arg(long)]
    pub strip: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Delimited, with double quotes where needed.
    Csv,
    /// The same with tabs, as spreadsheets write it.
    Tsv,
    /// Tabs and backslash escapes, as `mysql --batch` and Postgres's text COPY write it.
    Escaped,
    /// A JSON object on each line.
    Jsonl,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Dates {
    /// 03/04/2020 is in April.
    Dmy,
    /// 03/04/2020 is in March.
    Mdy,
    /// 43924.5 counts days, as in Excel.
    Excel,
    /// 43924.5 counts seconds since 1970.
    Unix,
}

fn condition(text: &str) -> Result<(String, String), &'static str> {
    let (column, value) = text.split_once('=').ok_or("it must look like liked=true")?;
    Ok((column.into(), value.trim().into()))
}

pub(crate) fn delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] => Ok(byte),
        _ => Err("it must be one ASCII character, or \"tab\""),
    }
}

pub(crate) fn encoding(label: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .ok_or("it must be a name such as windows-1252, gbk or utf-16le")
}

fn zone(name: &str) -> Result<Tz, &'static str> {
    name.parse()
        .map_err(|_| "it must be a name such as Europe/Berlin or UTC")
}
