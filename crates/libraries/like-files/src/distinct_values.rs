//! Finds an unused column that sorts the rows into a few classes, such as a score of 1 or -1. Such
//! rows may not all mean the same, whatever the column is called.

use crate::{
    FileError,
    cells::{Bad, Clock, boolean, is_null, is_same},
    shown,
};

/// A column with more values than this holds ids, times or free text.
const FEW: usize = 32;
const SHOWN_VALUES: usize = 5;
/// All dates count as this one value, so that a date of removal, which most rows lack, has two.
const DATE: &str = "a date";

/// The values of one column in the rows taken so far.
#[derive(Default)]
pub struct DistinctValues {
    /// Each with the line where it first appears. It stops growing just past [`FEW`].
    values: Vec<(u64, String)>,
    has_repeats: bool,
}

impl DistinctValues {
    pub fn note(&mut self, line: u64, cell: &str, clock: Clock) {
        if self.values.len() > FEW {
            return;
        }
        // Nearly every cell is spelled like an earlier one, which is the quickest to find out.
        if self.values.iter().any(|(_, known)| known == cell) {
            self.has_repeats = true;
            return;
        }
        let is_known = |value: &str| self.values.iter().any(|(_, known)| is_same(known, value));
        let value = match is_date(cell, clock) {
            true => DATE,
            false => cell,
        };
        match is_known(value) {
            true => self.has_repeats = true,
            false => self.values.push((line, value.into())),
        }
    }

    /// Fails if the column has a few values. Only the whole file can tell, as it may be sorted.
    pub fn check(&self, label: &str) -> Result<(), FileError> {
        // In a short file, even ids have few values. But ids do not repeat, nor look like votes.
        let sorts_rows = self.has_repeats || self.values.iter().any(|(_, value)| is_vote(value));
        if !sorts_rows || !(2..=FEW).contains(&self.values.len()) {
            return Ok(());
        }
        let spelled = |(_, value): &(u64, String)| match value.as_str() {
            DATE => DATE.to_owned(),
            value => shown(value),
        };
        let mut values: Vec<_> = self.values.iter().take(SHOWN_VALUES).map(spelled).collect();
        if self.values.len() > SHOWN_VALUES {
            values.push("…".into());
        }
        let problem = format!(
            "the column {label} is not used and has only a few values ({}), so the rows may not all \
             mean the same. Pick rows with --where {label}=VALUE, or take them all with --all-rows",
            values.join(", ")
        );
        Err(FileError::at(self.values[1].0, problem))
    }
}

fn is_date(cell: &str, clock: Clock) -> bool {
    !is_null(cell)
        && cell.parse::<f64>().is_err()
        && matches!(clock.time(cell), Ok(1..) | Err(Bad::Ambiguous(_)))
}

/// A small negative number, or true or false as a word. 0 and 1 may as well be row numbers.
fn is_vote(value: &str) -> bool {
    value
        .parse::<f64>()
        .is_ok_and(|number| (-100.0..0.0).contains(&number))
        || (value.starts_with(char::is_alphabetic) && boolean(value).is_some())
}
