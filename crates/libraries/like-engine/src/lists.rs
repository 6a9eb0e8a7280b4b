//! Lists, totals and rankings are the ledger's to answer, once it has the caller's own writes.

use like_core::Version;
use like_ledger::{LedgerError, Reader, Side};
use like_runtime::{Config, config::ConfigError, telemetry::Task};

use crate::{likes::Engine, setback::EngineError, unavailable::Unavailable};

pub struct Lists {
    reader: Reader,
    task: Task,
}

impl Lists {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        Ok(Self {
            reader: Reader::new(config)?,
            task: Task::on_demand("lists", "reading lists, totals and rankings"),
        })
    }

    /// From now on, no answer may lack a partition's writes through this version.
    pub fn require(&self, partition: u16, version: Version) {
        self.reader.require(partition, version);
    }
}

impl Engine {
    /// Asks the ledger. If the answer must be `fresh`, that waits for the writes so far: those to
    /// the sides that it depends on, or all if none is named.
    pub async fn query_ledger<T>(
        &self,
        fresh: bool,
        sides: &[&Side],
        question: impl AsyncFnOnce(&Reader) -> Result<T, LedgerError>,
    ) -> Result<T, Unavailable> {
        let lists = &self.instance.lists;
        let answer = async {
            if fresh {
                self.catch_up_with(sides).await?;
            }
            Ok::<_, EngineError>(question(&lists.reader).await?)
        };
        lists.task.attempt(answer).await.map_err(|why| match why {
            EngineError::Unavailable(why) => why,
            EngineError::Ledger(error) if error.is_share_full() => Unavailable::Overloaded,
            _ => Unavailable::Query,
        })
    }
}
