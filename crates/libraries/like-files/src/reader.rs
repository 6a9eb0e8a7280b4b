//! Turns records into rows, one at a time and in constant memory.

use std::{collections::VecDeque, io::Read};

use like_events::{Id, IdType};

use crate::{
    Fact, FileError, Found, Options, Rejected, Row, Schema,
    cells::{self, Bad, Clock, Spelling},
    filter::Filter,
    layout::{Columns, Finder, Layout},
    names::Role,
    records::{Record, Records},
    shown,
};

/// How much is read before the columns are decided.
const AHEAD_RECORDS: usize = 200;
const AHEAD_BYTES: usize = 1 << 20;

pub struct Reader {
    records: Records,
    ahead: VecDeque<Record>,
    record: Record,
    options: Options,
    schema: Schema,
    layout: Layout,
    filter: Filter,
    spelling: Spelling,
    clock: Clock,
    has_rows: bool,
}

impl Reader {
    pub fn open(
        source: Box<dyn Read>,
        options: Options,
        schema: Schema,
    ) -> Result<Self, FileError> {
        let records = Records::open(source, &options)?;
        let mut reader = Self {
            spelling: Spelling {
                verbatim: options.verbatim || records.keys().is_some(),
                strip: options.strip,
                undecided: matches!(&records, Records::Delimited(file) if file.undecided),
            },
            clock: Clock {
                dates: options.dates,
                zone: options.timezone,
                now: schema.now,
            },
            records,
            ahead: VecDeque::new(),
            record: Record::default(),
            options,
            schema,
            layout: Layout::default(),
            filter: Filter::default(),
            has_rows: false,
        };
        reader.look_ahead()?;
        Ok(reader)
    }

    fn look_ahead(&mut self) -> Result<(), FileError> {
        let mut bytes = 0;
        while self.ahead.len() < AHEAD_RECORDS
            && bytes < AHEAD_BYTES
            && self.records.read(&mut self.record)?
        {
            bytes += self.record.cells.as_slice().len();
            self.ahead.push_back(self.record.clone());
        }
        self.ahead.make_contiguous();
        let columns = match (self.ahead.front(), self.records.keys()) {
            (None, _) => return Ok(()),
            (Some(first), Some([])) => {
                let problem = first.broken.as_deref().unwrap_or("the object is empty");
                return Err(FileError::at(first.line, problem));
            }
            (_, Some(keys)) => Columns::named(keys.to_vec()),
            (_, None) => {
                let (columns, above) = self.finder().header(self.ahead.as_slices().0)?;
                self.ahead.drain(..above);
                columns
            }
        };
        self.arrange(columns)
    }

    fn finder(&self) -> Finder<'_> {
        Finder {
            options: &self.options,
            schema: &self.schema,
            clock: self.clock,
        }
    }

    fn arrange(&mut self, columns: Columns) -> Result<(), FileError> {
        self.layout = self.finder().layout(columns, self.ahead.as_slices().0)?;
        (self.filter).extend(&self.layout, &self.options, &self.schema)
    }

    /// Each role that has a column, with that column's name or number.
    pub fn columns(&self) -> Vec<(&'static str, String)> {
        let layout = &self.layout;
        let item = (layout.columns.width > 0).then_some(layout.item);
        let roles = [Role::Item, Role::User, Role::At, Role::Count].into_iter();
        (roles.zip([item, layout.user, layout.at, layout.count]))
            .filter_map(|(role, column)| Some((role.word(), layout.columns.label(column?))))
            .collect()
    }

    /// The next row, or `None` at the end.
    pub fn read(&mut self) -> Result<Option<Found>, FileError> {
        loop {
            match self.ahead.pop_front() {
                Some(record) => self.record = record,
                None if self.records.read(&mut self.record)? => {}
                None => return self.filter.finish(&self.layout).map(|()| None),
            }
            let known = self.layout.columns.width;
            if let Some(keys) = self.records.keys().filter(|keys| keys.len() > known) {
                self.arrange(Columns::named(keys.to_vec()))?;
            }
            let line = self.record.line;
            if self.is_header_again() {
                continue;
            }
            return match self.row() {
                Ok(None) => Ok(Some(Found::Skipped)),
                Ok(Some(row)) => {
                    self.filter.watch(&self.record, &self.layout, self.clock)?;
                    self.has_rows = true;
                    Ok(Some(Found::Row(row)))
                }
                Err(_) if !self.has_rows && self.record.is_comment() => continue,
                Err(Bad::Wrong(cause)) => Ok(Some(Found::Rejected(Rejected { line, cause }))),
                Err(Bad::Ambiguous(problem)) => Err(FileError::at(line, problem)),
            };
        }
    }

    /// As where several dumps were joined into one file.
    fn is_header_again(&self) -> bool {
        let names = &self.layout.columns.names;
        let cells = (self.record.cells.iter()).map(|c| c.trim_start_matches('\u{feff}').trim());
        self.records.keys().is_none() && !names.is_empty() && cells.take(names.len()).eq(names)
    }

    fn row(&self) -> Result<Option<Row>, Bad> {
        self.check_shape()?;
        if !self.filter.takes(&self.record) {
            return Ok(None);
        }
        let (layout, place) = (&self.layout, self.subject()?);
        let subject = &self.schema.subjects[place];
        let item = self.id(Role::Item, Some(layout.item), subject.ids)?;
        let fact = match subject.tally {
            true => Fact::Total(self.cell(Role::Count, layout.count, cells::total)?),
            false => Fact::Edge {
                user: self.id(Role::User, layout.user, self.schema.users)?,
                at: self.cell(Role::At, layout.at, |cell| self.clock.time(cell))?,
            },
        };
        if subject.refuses_self && matches!(&fact, Fact::Edge { user, .. } if *user == item) {
            let cause = "the item is the user, and allow_self is false";
            return Err(Bad::Wrong(cause.into()));
        }
        Ok(Some(Row {
            line: self.record.line,
            subject: place,
            item,
            fact,
        }))
    }

    /// A row with too many cells has them shifted, and one with too few was cut short.
    fn check_shape(&self) -> Result<(), Bad> {
        let (record, width) = (&self.record, self.layout.columns.width);
        if let Some(cause) = &record.broken {
            return Err(Bad::Wrong(cause.clone()));
        }
        let cells = record.cells.len();
        let mut needed = self.layout.used().chain(self.filter.columns());
        let is_short = cells < width && needed.any(|column| column >= cells);
        if self.records.keys().is_none() && (is_short || record.width() > width) {
            let cause = format!("the file has {width} columns, and this row {cells}");
            return Err(Bad::Wrong(cause));
        }
        Ok(())
    }

    fn subject(&self) -> Result<usize, Bad> {
        let Some(columns) = self.layout.subject else {
            return Ok(self.schema.only.unwrap_or_default());
        };
        let named = columns.map(|column| self.record.trimmed(column));
        let mut actions = self.schema.subjects.iter().map(|subject| &subject.action);
        let place = actions.position(|action| [action.kind(), action.action()] == named);
        let unknown = || format!("the action {} is not configured", shown(&named.join(".")));
        place.ok_or_else(|| Bad::Wrong(unknown()))
    }

    fn id(&self, role: Role, column: Option<usize>, ids: IdType) -> Result<Id, Bad> {
        self.cell(role, column, |cell| self.spelling.id(ids, cell))
    }

    fn cell<T>(
        &self,
        role: Role,
        column: Option<usize>,
        read: impl FnOnce(&str) -> Result<T, Bad>,
    ) -> Result<T, Bad> {
        let cell = column.and_then(|column| self.record.cells.get(column));
        let cell = cell.unwrap_or_default();
        let about = |why: &str| format!("the {} {} {why}", role.word(), shown(cell));
        match self.record.flaws.iter().find(|(of, _)| Some(*of) == column) {
            Some((_, flaw)) => Err(Bad::Wrong(about(flaw))),
            None => read(cell).map_err(|bad| match bad {
                Bad::Wrong(why) => Bad::Wrong(about(&why)),
                Bad::Ambiguous(why) => Bad::Ambiguous(about(&why)),
            }),
        }
    }
}
