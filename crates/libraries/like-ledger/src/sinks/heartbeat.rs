//! The heartbeats of counter-consumers. The service owns a column only while a consumer has it.
//!
//! Once a column has left the configuration, the application may count in it again. Those counts
//! must not be overwritten if the column is configured again later.

use sqlx::{query, query_scalar};
use uuid::Uuid;

use super::{Sink, SinkSpec, SinkStore, spec::bind_specs};
use crate::{
    Result,
    database::{Query, SHORT},
};

/// One run of a counter-consumer, as the other consumers see it.
pub struct Heartbeat {
    id: Uuid,
    specs: Vec<SinkSpec>,
    is_starting: bool,
}

impl SinkStore {
    /// Whether consumers are running and none has this column, so that they would give it up.
    pub async fn is_unconfigured(&self, sink: &Sink) -> Result<bool> {
        let read = query(include_str!("is_unconfigured.sql")).bind(sink.id);
        self.0.fetch_one(read).await.map(|(answer,)| answer)
    }
}

impl Heartbeat {
    pub fn new(specs: Vec<SinkSpec>) -> Self {
        Self {
            id: Uuid::new_v4(),
            specs,
            is_starting: true,
        }
    }

    /// Records that this consumer is running. It gives up the columns that no consumer has, and
    /// returns their names.
    pub async fn send(&mut self, SinkStore(pool): &SinkStore) -> Result<Vec<String>> {
        let send = pool.in_transaction(async |tx| {
            self.record(false).execute(tx.sql()).await?;
            let forget = query(include_str!("forget_consumers.sql")).bind(self.id);
            forget.bind(self.is_starting).execute(tx.sql()).await?;
            let release = query_scalar(include_str!("release_columns.sql"));
            Ok(release.fetch_all(tx.sql()).await?)
        });
        let released = pool.within(SHORT, send).await?;
        self.is_starting = false;
        Ok(released)
    }

    /// Records that this consumer has stopped.
    pub async fn stop(&self, SinkStore(pool): &SinkStore) -> Result<()> {
        let stop = pool.run(self.record(true));
        pool.within(SHORT, stop).await.map(drop)
    }

    fn record(&self, stopped: bool) -> Query {
        let record = query(include_str!("heartbeat.sql")).bind(self.id);
        bind_specs(record, &self.specs).bind(stopped)
    }
}
