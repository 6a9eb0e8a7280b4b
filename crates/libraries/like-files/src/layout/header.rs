//! Tells a delimited file's titles, header and data apart.

use like_events::IdType;

use super::{Columns, EARLIEST_LIKELY_TIME, Finder, TITLE_ROWS};
use crate::{
    FileError,
    names::{Role, normalized},
    records::Record,
};

impl Finder<'_> {
    /// The columns of a delimited file, and how many of its first records come before the data.
    pub fn header(&self, records: &[Record]) -> Result<(Columns, usize), FileError> {
        let top = &records[..records.len().min(TITLE_ROWS)];
        let is_wide = |record: &Record| record.width() > 1;
        let header = |place: usize| Ok((Columns::of(&top[place]), place + 1));
        if !self.options.no_header {
            let titles = top.iter().take_while(|record| !self.is_data(record));
            let scores = titles.map(|record| self.score(record)).enumerate();
            let best = scores.max_by_key(|&(place, score)| (score, usize::MAX - place));
            match best {
                Some((place, 2..)) => return header(place),
                _ if self.options.header => {
                    let first = top.iter().position(|r| is_wide(r) && !r.is_comment());
                    return header(first.unwrap_or_default());
                }
                _ => {}
            }
        }
        let data = top.iter().position(|record| self.is_data(record));
        let first = top.iter().position(|r| is_wide(r) && !r.is_comment());
        // Where all ids are text, rows of words above a row of numbers may be data as well.
        let is_all_text = self.schema.users == IdType::Text
            && (self.subject()).is_none_or(|s| s.ids == IdType::Text && !s.tally);
        let data = data.filter(|&data| !is_all_text || Some(data) == first);
        let start = match (data, first) {
            (Some(data), Some(first)) if data > first && !self.options.no_header => {
                return header(top[..data].iter().rposition(is_wide).unwrap_or(first));
            }
            (None, Some(first)) if !self.options.no_header => {
                let problem = "this may be a header or the first row. Add --header or \
                               --no-header, and name the columns with --item and --user";
                return Err(FileError::at(top[first].line, problem));
            }
            _ => first.unwrap_or_default(),
        };
        let mut widths: Vec<usize> = records[start..].iter().map(|r| r.cells.len()).collect();
        widths.sort_unstable();
        let width = widths.get(widths.len() / 2).copied().unwrap_or_default();
        // With no header between them, a row whose id is a hashtag looks like a comment.
        let is_tag =
            |r: &Record| r.is_comment() && !r.trimmed(0).starts_with("# ") && r.width() == width;
        let start = match top[..start]
            .iter()
            .position(is_tag)
            .filter(|_| self.has_text())
        {
            Some(tag) if self.options.verbatim => tag,
            Some(tag) => {
                let problem = "this may be a remark or a row. Add --verbatim if it is a row, and \
                               otherwise put a space after its #";
                return Err(FileError::at(top[tag].line, problem));
            }
            None => start,
        };
        let names = Vec::new();
        Ok((Columns { names, width }, start))
    }

    fn has_text(&self) -> bool {
        self.schema.users == IdType::Text || self.subject().is_none_or(|s| s.ids == IdType::Text)
    }

    /// How many roles the record names.
    fn score(&self, record: &Record) -> usize {
        let names: Vec<String> = record.cells.iter().map(normalized).collect();
        let is_named = |role: &&Role| {
            let given = self.given(**role).filter(|g| g.parse::<usize>().is_err());
            let fits = |name: &String| {
                given.is_some_and(|given| normalized(given) == *name)
                    || role.rank(name, self.subject()).is_some()
            };
            names.iter().any(fits)
        };
        self.roles().iter().filter(is_named).count()
    }

    /// Whether the record has what no header or title has: two values that begin like numbers or
    /// are UUIDs, or one where ids are text.
    fn is_data(&self, record: &Record) -> bool {
        let is_value = |cell: &&str| {
            let cell = cell.trim().trim_start_matches(['-', '\'', '=', '"']);
            cell.starts_with(|c: char| c.is_ascii_digit()) || IdType::Uuid.parse(cell).is_ok()
        };
        let values = record.cells.iter().filter(is_value).count();
        let (width, first) = (record.width(), record.trimmed(0));
        // Such as "Exported:,2020-04-03".
        let is_caption = record.is_comment() || first.ends_with(':');
        let is_date = |cell| {
            matches!(self.clock.time(cell), Ok(EARLIEST_LIKELY_TIME..)) && cell.contains('-')
        };
        width > 1
            && !is_caption
            && match values {
                0 => false,
                1 if !self.has_text() => is_value(&first) || !record.cells.iter().any(is_date),
                1 => width > 2 || !record.cells.iter().any(is_date),
                _ => true,
            }
    }
}
