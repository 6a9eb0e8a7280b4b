//! Finds the header among a file's first records, and the column of each role.

use like_events::IdType;

use crate::{
    FileError, Options, Schema, Subject,
    cells::{Bad, Clock},
    names::{Meaning, Role, meaning, normal},
    records::Record,
    shown,
};

/// How far down a header may be.
const TITLE_ROWS: usize = 50;
/// 2001, in microseconds. A smaller number in a column of unknown meaning is hardly a time.
const PLAUSIBLE: i64 = 1_000_000_000_000_000;

/// A file's columns, with their names if it has any.
#[derive(Clone, Debug, Default)]
pub struct Columns {
    pub names: Vec<String>,
    pub width: usize,
}

impl Columns {
    pub fn named(names: Vec<String>) -> Self {
        let width = names.len();
        Self { names, width }
    }

    fn of(header: &Record) -> Self {
        let names = (0..header.width()).map(|column| header.trimmed(column).into());
        Self::named(names.collect())
    }

    pub fn name(&self, column: usize) -> &str {
        self.names.get(column).map_or("", String::as_str)
    }

    /// The column as a flag would name it.
    pub fn label(&self, column: usize) -> String {
        match self.name(column) {
            "" => (column + 1).to_string(),
            name if name.chars().all(|c| c.is_alphanumeric() || c == '_') => name.into(),
            name => shown(name),
        }
    }

    fn labels(&self, columns: impl IntoIterator<Item = usize>) -> String {
        let labels = columns.into_iter().take(30).map(|c| self.label(c));
        labels.collect::<Vec<_>>().join(", ")
    }

    fn describe(&self) -> String {
        match (self.width, self.names.is_empty()) {
            (..=1, _) => "the file seems to have one column; if not, give --delimiter".into(),
            (width, true) => format!("the file has {width} columns and no header"),
            (width, false) => format!("the columns are {}", self.labels(0..width)),
        }
    }

    /// The column that a flag names.
    pub fn find(&self, flag: &str, given: &str) -> Result<usize, FileError> {
        let matching = |same: &dyn Fn(&str) -> bool| -> Vec<usize> {
            let columns = 0..self.names.len();
            columns.filter(|&column| same(self.name(column))).collect()
        };
        let found = match given.parse::<usize>() {
            Ok(number) => Vec::from_iter(number.checked_sub(1).filter(|&c| c < self.width)),
            Err(_) if self.names.iter().any(|name| name == given) => matching(&|n| n == given),
            Err(_) => matching(&|name| normal(name) == normal(given)),
        };
        let problem = match found[..] {
            [column] => return Ok(column),
            [] => format!("there is no such column: {}", self.describe()),
            _ => "several columns have this name; give a number from 1".into(),
        };
        Err(FileError::Unclear(format!("{flag} {given}: {problem}")))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Layout {
    pub columns: Columns,
    pub item: usize,
    pub user: Option<usize>,
    pub at: Option<usize>,
    pub count: Option<usize>,
    /// The columns of kind and action, where each row names its own.
    pub subject: Option<[usize; 2]>,
}

impl Layout {
    pub fn used(&self) -> impl Iterator<Item = usize> {
        let roles = [Some(self.item), self.user, self.at, self.count];
        (roles.into_iter().flatten()).chain(self.subject.into_iter().flatten())
    }
}

pub struct Finder<'a> {
    pub options: &'a Options,
    pub schema: &'a Schema,
    pub clock: Clock,
}

impl Finder<'_> {
    fn subject(&self) -> Option<&Subject> {
        self.schema.only.map(|only| &self.schema.subjects[only])
    }

    fn roles(&self) -> &'static [Role] {
        match self.subject() {
            Some(subject) if subject.tally => &[Role::Item, Role::Count],
            Some(_) => &[Role::Item, Role::User, Role::At],
            None => &[Role::Item, Role::User, Role::At, Role::Count],
        }
    }

    fn given(&self, role: Role) -> Option<&str> {
        match role {
            Role::Item => self.options.item.as_deref(),
            Role::User => self.options.user.as_deref(),
            Role::At => self.options.at.as_deref(),
            Role::Count => self.options.count.as_deref(),
        }
    }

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
        let names = Vec::new();
        Ok((Columns { names, width }, start))
    }

    /// How many roles the record names.
    fn score(&self, record: &Record) -> usize {
        let names: Vec<String> = record.cells.iter().map(normal).collect();
        let is_named = |role: &&Role| {
            let given = self.given(**role).filter(|g| g.parse::<usize>().is_err());
            let fits = |name: &String| {
                given.is_some_and(|given| normal(given) == *name)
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
        let has_text = self.schema.users == IdType::Text
            || self.subject().is_none_or(|s| s.ids == IdType::Text);
        let is_date = |cell| matches!(self.clock.time(cell), Ok(PLAUSIBLE..)) && cell.contains('-');
        width > 1
            && !is_caption
            && match values {
                0 => false,
                1 if !has_text => is_value(&first) || !record.cells.iter().any(is_date),
                1 => width > 2 || !record.cells.iter().any(is_date),
                _ => true,
            }
    }

    /// Gives each role its column. `data` is some of the rows.
    pub fn layout(&self, columns: Columns, data: &[Record]) -> Result<Layout, FileError> {
        let subject = self.subject_columns(&columns)?;
        let mut found: Vec<(Role, usize)> = Vec::new();
        for role in [Role::Item, Role::User, Role::At, Role::Count] {
            match self.given(role) {
                Some(_) if !self.roles().contains(&role) => {
                    let fitting = match role {
                        Role::Count => "only a tally has totals",
                        _ => "a tally imports totals, with --item and --count",
                    };
                    return Err(FileError::Unclear(format!("{}: {fitting}", role.flag())));
                }
                Some("none") if role == Role::At => {}
                Some(given) => found.push((role, columns.find(role.flag(), given)?)),
                None => {}
            }
        }
        let flagged: Vec<usize> = found.iter().map(|(_, column)| *column).collect();
        for &role in self.roles().iter().filter(|r| self.given(**r).is_none()) {
            found.extend(self.by_name(role, &columns, &flagged)?.map(|c| (role, c)));
        }
        let of = |role| found.iter().find(|f| f.0 == role).map(|f| f.1);
        let needed = self
            .roles()
            .iter()
            .take(if self.subject().is_some() { 2 } else { 1 });
        let is_unsure = |role: &&Role| {
            of(**role).is_none_or(|column| found.iter().filter(|f| f.1 == column).count() > 1)
        };
        let unsure: Vec<&Role> = needed.filter(is_unsure).collect();
        if !unsure.is_empty() {
            let words: Vec<_> = unsure.iter().map(|role| role.word()).collect();
            let flags: Vec<_> = unsure.iter().map(|r| format!("{} COL", r.flag())).collect();
            return Err(FileError::Unclear(format!(
                "cannot tell which column is the {}: {}. Add {}, with a name or a number from 1",
                words.join(" and which the "),
                columns.describe(),
                flags.join(" "),
            )));
        }
        let mut layout = Layout {
            item: of(Role::Item).unwrap_or_default(),
            user: of(Role::User),
            at: of(Role::At),
            count: of(Role::Count),
            subject,
            columns,
        };
        if layout.at.is_none() && layout.user.is_some() && self.options.at.is_none() {
            layout.at = self.unnamed_times(&layout, data)?;
        }
        Ok(layout)
    }

    fn by_name(
        &self,
        role: Role,
        columns: &Columns,
        taken: &[usize],
    ) -> Result<Option<usize>, FileError> {
        let rank = |column: &usize| role.rank(&normal(columns.name(*column)), self.subject());
        let free = || (0..columns.names.len()).filter(|column| !taken.contains(column));
        let best = free().filter_map(|column| rank(&column)).min();
        let fitting: Vec<usize> = free()
            .filter(|c| best.is_some() && rank(c) == best)
            .collect();
        match fitting[..] {
            [] | [_] => Ok(fitting.first().copied()),
            _ => Err(FileError::Unclear(format!(
                "the {} could be in any of the columns {}. Choose with {} COL",
                role.word(),
                columns.labels(fitting),
                role.flag()
            ))),
        }
    }

    fn subject_columns(&self, columns: &Columns) -> Result<Option<[usize; 2]>, FileError> {
        match ["kind", "action"].map(|name| columns.find("", name)) {
            _ if self.subject().is_some() => Ok(None),
            [Ok(kind), Ok(action)] => Ok(Some([kind, action])),
            _ => Err(FileError::Unclear(
                "the file has no columns kind and action, so name its KIND.ACTION before it".into(),
            )),
        }
    }

    /// Times must not be dropped because their column has an unusual name, or none.
    fn unnamed_times(&self, layout: &Layout, data: &[Record]) -> Result<Option<usize>, FileError> {
        let columns = &layout.columns;
        let is_time = |cell| {
            matches!(
                self.clock.time(cell),
                Ok(PLAUSIBLE..) | Err(Bad::Ambiguous(_))
            )
        };
        let cells = |column| (data.iter().take(TITLE_ROWS)).map(move |row| row.trimmed(column));
        let is_date = |cell: &str| cell.parse::<f64>().is_err();
        let candidates: Vec<usize> = (0..columns.width)
            .filter(|&column| !layout.used().any(|used| used == column))
            .filter(|&column| meaning(&normal(columns.name(column))) != Meaning::Removal)
            .filter(|&c| cells(c).any(|cell| is_time(cell) && (is_date(cell) || cell.len() > 9)))
            .collect();
        match candidates[..] {
            [] => Ok(None),
            [only] if columns.names.is_empty() && cells(only).all(is_date) => Ok(Some(only)),
            _ => Err(FileError::Unclear(format!(
                "the times may be in the column {}. Add --at COL, or --at none to go without",
                columns.labels(candidates)
            ))),
        }
    }
}
