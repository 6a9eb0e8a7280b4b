//! One thing to time.

use super::callers::Caller;
use super::streams::Stream;
use crate::baseline::Tuning;
use crate::workload::{FEED, LIKES, LONE, Workload};

/// What is sent, and what has to happen first.
#[derive(Clone, Copy)]
pub enum Ask {
    Stream(Stream),
    /// The stream, just after Redis was emptied.
    Cold(Stream),
    /// The stream, once every item has been written and is thus resident.
    Warm(Stream),
    /// The stream, while other users send likes.
    BesideLikes(Stream),
    /// Unlikes of what a run of likes has just added.
    Unlikes,
    /// Reads of a job that has ended.
    Job,
}

pub struct Row {
    pub name: &'static str,
    pub about: &'static str,
    pub ask: Ask,
    pub connections: usize,
    pub callers: Vec<Caller>,
    /// The table's settings, if it has a counterpart.
    pub table: Option<Tuning>,
}

impl Row {
    /// With the connections and the table's settings of the headline's likes.
    pub fn write(name: &'static str, about: &'static str, ask: Ask) -> Self {
        Self::new(name, about, ask, LIKES)
    }

    /// With those of its feed pages.
    pub fn read(name: &'static str, about: &'static str, ask: Ask) -> Self {
        Self::new(name, about, ask, FEED)
    }

    fn new(name: &'static str, about: &'static str, ask: Ask, headline: Workload) -> Self {
        Self {
            name,
            about,
            ask,
            connections: headline.connections,
            callers: vec![Caller::Key],
            table: Some(headline.table),
        }
    }

    pub fn connections(self, connections: usize) -> Self {
        let is_lone = connections == 1;
        Self {
            connections,
            table: (self.table).map(|tuning| if is_lone { LONE.table } else { tuning }),
            ..self
        }
    }

    pub fn callers(self, callers: &[Caller]) -> Self {
        let callers = callers.into();
        Self { callers, ..self }
    }

    pub fn with_jwt(self) -> Self {
        self.callers(&[Caller::Key, Caller::Hs256])
    }

    pub fn table(self, table: Option<Tuning>) -> Self {
        Self { table, ..self }
    }
}
