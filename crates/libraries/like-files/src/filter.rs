//! Picks rows by `--where`, and refuses a file that seems to hold removed likes, or to mix kinds or
//! actions. A column with a well-known name is checked at every row. Any other column is judged by its
//! values at the end of the file.

use crate::{
    FileError, Options, Schema,
    cells::{Clock, boolean, is_null, is_same},
    distinct_values::DistinctValues,
    layout::Layout,
    names::{Meaning, Role, meaning, normalized},
    records::Record,
    shown,
};

#[derive(Default)]
pub struct Filter {
    conditions: Vec<(usize, String)>,
    watches: Vec<Watch>,
    /// The unused columns whose names say nothing.
    unknown: Vec<(usize, DistinctValues)>,
    /// How many columns have been examined so far.
    considered: usize,
    /// The normalized names of the rows' kind and action, and of the others that are configured.
    ours: Vec<String>,
    others: Vec<String>,
}

struct Watch {
    column: usize,
    meaning: Meaning,
    /// The first value seen.
    first: Option<String>,
}

impl Filter {
    /// Takes in the columns that are new since the last call.
    pub fn extend(
        &mut self,
        layout: &Layout,
        options: &Options,
        schema: &Schema,
    ) -> Result<(), FileError> {
        let columns = &layout.columns;
        self.conditions = (options.conditions.iter())
            .map(|(column, value)| Ok((columns.find("--where", column)?, value.clone())))
            .collect::<Result<_, FileError>>()?;
        for (place, subject) in schema.subjects.iter().enumerate() {
            let words = [subject.action.kind(), subject.action.action()].map(normalized);
            match schema.only == Some(place) {
                true => self.ours.extend(words),
                false => self.others.extend(words),
            }
        }
        for column in self.considered..columns.width {
            let is_settled = options.all_rows
                || layout.used().any(|used| used == column)
                || self.conditions.iter().any(|(of, _)| *of == column);
            let name = normalized(columns.name(column));
            match meaning(&name) {
                _ if is_settled => {}
                // Such as updated_at beside created_at.
                None if Role::At.rank(&name, None).is_some() => {}
                None => self.unknown.push((column, DistinctValues::default())),
                Some(meaning) => self.watches.push(Watch {
                    column,
                    meaning,
                    first: None,
                }),
            }
        }
        self.considered = columns.width;
        Ok(())
    }

    /// The columns that decide whether a row is taken.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.conditions.iter().map(|(column, _)| *column)
    }

    pub fn takes(&self, record: &Record) -> bool {
        let holds = |(column, value): &(usize, String)| is_same(record.trimmed(*column), value);
        self.columns().all(|column| {
            let mut alternatives = self.conditions.iter().filter(|(of, _)| *of == column);
            alternatives.any(holds)
        })
    }

    /// Fails if a row that is about to be taken looks as if it should not be.
    pub fn watch(
        &mut self,
        record: &Record,
        layout: &Layout,
        clock: Clock,
    ) -> Result<(), FileError> {
        for (column, values) in &mut self.unknown {
            values.note(record.line, record.trimmed(*column), clock);
        }
        for watch in &mut self.watches {
            let cell = record.trimmed(watch.column);
            let is_first = watch.first.is_none();
            let first = watch.first.get_or_insert_with(|| cell.into());
            if !is_first && first == cell {
                continue;
            }
            let is_among = |words: &[String]| words.contains(&normalized(cell));
            let (problem, wanted) = match watch.meaning {
                Meaning::State if is_first && (is_on(cell) || is_among(&self.ours)) => continue,
                Meaning::State | Meaning::Type if !is_first && is_same(cell, first) => continue,
                Meaning::State if is_first => ("keeps rows that are off", "VALUE"),
                Meaning::State => ("keeps rows that are off", first.as_str()),
                Meaning::Removal if is_unset(cell) => continue,
                Meaning::Removal if is_first => ("keeps rows that are off", "VALUE"),
                Meaning::Removal => ("keeps rows that are off", first.as_str()),
                Meaning::Type if !is_first => ("mixes kinds or actions", "VALUE"),
                Meaning::Type if is_among(&self.others) && !is_among(&self.ours) => {
                    ("is of another kind or action", "VALUE")
                }
                Meaning::Type => continue,
            };
            let label = layout.columns.label(watch.column);
            let earlier = match is_first {
                true => String::new(),
                false => format!(" and {} in earlier rows", shown(first)),
            };
            let problem = format!(
                "the column {label} is {} here{earlier}, so it seems that the file {problem}. Pick \
                 rows with --where {label}={}, or take them all with --all-rows",
                shown(cell),
                wanted.escape_debug()
            );
            return Err(FileError::at(record.line, problem));
        }
        Ok(())
    }

    /// Fails if an unused column sorts the rows that were taken into a few classes.
    pub fn finish(&self, layout: &Layout) -> Result<(), FileError> {
        (self.unknown.iter())
            .try_for_each(|(column, values)| values.check(&layout.columns.label(*column)))
    }
}

fn is_on(cell: &str) -> bool {
    let words = ["on", "active", "liked"];
    boolean(cell) == Some(true) || words.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

fn is_unset(cell: &str) -> bool {
    is_null(cell) || boolean(cell) == Some(false) || cell.starts_with("0000-00-00")
}
