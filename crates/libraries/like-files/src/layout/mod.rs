//! Finds the header among a file's first records, and the column of each role.

mod columns;
mod header;

pub use columns::Columns;

use crate::{
    FileError, Options, Schema, Subject,
    cells::{Bad, Clock},
    names::{Meaning, Role, meaning, normalized},
    records::Record,
};

/// How far down a header may be.
const TITLE_ROWS: usize = 50;
/// 2001, in microseconds. A smaller number in a column of unknown meaning is unlikely to be a time.
const EARLIEST_LIKELY_TIME: i64 = 1_000_000_000_000_000;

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
        let rank = |column: &usize| role.rank(&normalized(columns.name(*column)), self.subject());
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

    /// Looks for times in the unused columns, so that an unusual name does not lose them.
    fn unnamed_times(&self, layout: &Layout, data: &[Record]) -> Result<Option<usize>, FileError> {
        let columns = &layout.columns;
        let is_time = |cell| {
            matches!(
                self.clock.time(cell),
                Ok(EARLIEST_LIKELY_TIME..) | Err(Bad::Ambiguous(_))
            )
        };
        let cells = |column| (data.iter().take(TITLE_ROWS)).map(move |row| row.trimmed(column));
        let is_date = |cell: &str| cell.parse::<f64>().is_err();
        let candidates: Vec<usize> = (0..columns.width)
            .filter(|&column| !layout.used().any(|used| used == column))
            .filter(|&column| meaning(&normalized(columns.name(column))) != Some(Meaning::Removal))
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
