//! Each sink drains its own marks with the latest counts, so a broken one holds up no other.

mod column;
mod drain;
mod events;
mod heartbeat;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use like_broker::Broker;
use like_ledger::{ColumnSource, Ledger, SinkSpec};
use like_runtime::{Config, config::ConfigError};
use secrecy::ExposeSecret;
use tokio::{
    sync::{Mutex, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use column::ColumnSink;
use drain::{Drain, Lane, ROUNDS_AT_ONCE, Target};
use events::EventSink;
use heartbeat::Heartbeat;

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
        let mut columns = ColumnSource::all(config, ROUNDS_AT_ONCE)?;
        let mut lanes: HashMap<String, Lane> = HashMap::new();
        let mut tables: HashMap<String, Arc<Mutex<()>>> = HashMap::new();
        let mut drains = Vec::new();
        for spec in SinkSpec::all(config)? {
            let column = (spec.column.as_ref())
                .and_then(|column| Some((column, columns.remove(&spec.action)?)));
            let (lane, target) = match column {
                None => (events.0.clone(), Target::Events(events.1.clone())),
                Some((column, source)) => {
                    let url = column.database_url_or_default(config)?;
                    let lane = lanes.entry(url.expose_secret().into());
                    let lane = lane.or_insert(Lane::new(config)?).clone();
                    (lane, Target::Column(Box::new(ColumnSink::new(source))))
                }
            };
            let table = spec.column.as_ref().map(|column| column.table.clone());
            let table = table.map(|table| tables.entry(table).or_default().clone());
            drains.push(Drain {
                spec,
                lane,
                target,
                table: table.unwrap_or_default(),
                claim_size: drain::claim_size(),
            });
        }
        Ok(Self {
            drains,
            lookout: Ledger::new(config, 1)?,
        })
    }

    pub async fn run(self, applied: watch::Receiver<bool>, stop: &CancellationToken) {
        let specs = self.drains.iter().map(|drain| drain.spec.clone()).collect();
        let mut heartbeat = Heartbeat::new(&self.lookout, specs);
        // Another consumer would give up a column that this one claimed before its first heartbeat.
        while !heartbeat.beat().await && !stop.is_cancelled() {
            sleep(POLL).await;
        }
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
            () = heartbeat.keep_beating() => {}
        }
        heartbeat.leave().await;
    }
}
