use crate::{FileError, names::normalized, records::Record, shown};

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

    pub fn of(header: &Record) -> Self {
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

    pub fn labels(&self, columns: impl IntoIterator<Item = usize>) -> String {
        let labels = columns.into_iter().take(30).map(|c| self.label(c));
        labels.collect::<Vec<_>>().join(", ")
    }

    pub fn describe(&self) -> String {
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
            Err(_) => matching(&|name| normalized(name) == normalized(given)),
        };
        let problem = match found[..] {
            [column] => return Ok(column),
            [] => format!("there is no such column: {}", self.describe()),
            _ => "several columns have this name; give a number from 1".into(),
        };
        Err(FileError::Unclear(format!("{flag} {given}: {problem}")))
    }
}
