//! Lists, totals and rankings are the ledger's to answer, once it has the caller's own writes.

use like_ledger::{LedgerError, Reader, Side};
use like_runtime::{Config, config::ConfigError, telemetry::Alarm};
use parking_lot::Mutex;

use crate::{likes::Likes, unavailable::Unavailable};

pub struct Lists {
    reader: Reader,
    alarm: Mutex<Alarm>,
}

impl Lists {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            reader: Reader::new(config)?,
            alarm: Mutex::new(Alarm::new("reading lists, totals and rankings")),
        })
    }
}

impl Likes {
    /// Asks the ledger. If the answer must be `fresh`, that waits for the writes so far: those to
    /// the sides that it depends on, or all if none is named.
    pub async fn ask<T>(
        &self,
        fresh: bool,
        sides: &[&Side],
        question: impl AsyncFnOnce(&Reader) -> Result<T, LedgerError>,
    ) -> Result<T, Unavailable> {
        if fresh {
            self.catch_up(sides).await?;
        }
        let lists = &self.instance.lists;
        // The alarm is never cleared: one slow query among quick ones would flood the log.
        let answer = question(&lists.reader).await;
        let answer = answer.inspect_err(|error| lists.alarm.lock().raise(error));
        answer.map_err(|_| Unavailable::Query)
    }
}
