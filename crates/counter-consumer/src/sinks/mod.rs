//! Each sink drains its own marks with the latest counts, so a broken one holds up no other.

mod column;
mod drain;
mod events;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use like_ledger::{Database, Ledger, SinkSpec};
use like_runtime::{Config, broker::Broker, config::ConfigError};
use secrecy::ExposeSecret;
use tokio::{
    sync::{Mutex, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use column::ColumnSink;
use drain::{Drain, Lane, ROUNDS_AT_ONCE, Target};
use events::EventSink;

/// How often the lookout asks for held marks, and for those that another consumer made.
const POLL: Duration = Duration::from_millis(300);

pub struct Sinks {
    drains: Vec<Drain>,
    /// Asks for all the sinks which of them have work, so that idle ones cost nothing.
    lookout: Ledger,
}

impl Sinks {
    pub fn new(config: &Config, broker: &Broker) -> Result<Self, ConfigError> {
        let events = (Lane::new(config)?, Arc::new(EventSink::new(broker.clone())));
        let mut databases: HashMap<String, (Lane, Database)> = HashMap::new();
        let mut tables: HashMap<String, Arc<Mutex<()>>> = HashMap::new();
        let mut drains = Vec::new();
        for spec in SinkSpec::all(config)? {
            let (lane, target) = match &spec.column {
                None => (events.0.clone(), Target::Events(events.1.clone())),
                Some(column) => {
                    let url = column
                        .database_url()?
                        .map_or_else(|| config.database_url(), Ok)?;

                    let fresh = (
                        Lane::new(config)?,
                        Database::of(column, config, ROUNDS_AT_ONCE)?,
                    );
                    let (lane, database) =
                        databases.entry(url.expose_secret().into()).or_insert(fresh);
                    let sink = ColumnSink::new(database.clone(), column.clone(), spec.ids);
                    (lane.clone(), Target::Column(Box::new(sink)))
                }
            };
            let table = spec.column.as_ref().map(|column| column.table.clone());
            let table = table.map(|table| tables.entry(table).or_default().clone());
            drains.push(Drain {
                spec,
                lane,
                target,
                table: table.unwrap_or_default(),
            });
        }
        Ok(Self {
            drains,
            lookout: Ledger::new(config, 1)?,
        })
    }

    pub async fn run(self, applied: watch::Receiver<bool>, stop: &CancellationToken) {
        let due = watch::Sender::new(Vec::new());
        let drains = self.drains.into_iter();
        let drains =
            join_all(drains.map(|drain| drain.run(applied.clone(), due.subscribe(), stop)));
        let look_out = async {
            let mut applied = applied.clone();
            loop {
                applied.mark_unchanged();
                // Each sink reports what is wrong with the ledger.
                due.send_replace(self.lookout.due_sinks().await.unwrap_or_default());
                if let Ok(Err(_stopped)) = timeout(POLL, applied.changed()).await {
                    sleep(POLL).await;
                }
            }
        };
        tokio::select! {
            _ = drains => {}
            never = look_out => never,
        }
    }
}
