//! Sends counts to the columns and to the `.count` events. Each sink has its own dirty items and its
//! own worker, so a broken sink delays no other.

mod destination;
mod events;
mod worker;

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::join_all;
use like_broker::Broker;
use like_ledger::{ColumnSource, Heartbeat, Ledger, SinkKind, SinkSpec, SinkStore};
use like_runtime::{Config, config::ConfigError, telemetry::Task};
use secrecy::ExposeSecret;
use tokio::{
    sync::{Mutex, watch},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::intake::Traffic;
use destination::{ColumnSink, Destination};
use events::EventSink;
use worker::{Connections, ROUNDS_AT_ONCE, SinkWorker};

/// How often to look for retries that are due, and for items that another consumer made dirty.
const POLL: Duration = Duration::from_millis(300);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(2);

pub struct Sinks {
    workers: Vec<SinkWorker>,
    store: SinkStore,
}

impl Sinks {
    pub fn new(config: &Config, broker: &Broker) -> Result<Self, ConfigError> {
        let events = Arc::new(EventSink::new(broker.clone()));
        let for_events = Connections::new(config)?;
        let sources = ColumnSource::all(config, ROUNDS_AT_ONCE)?;
        let mut for_database: HashMap<String, Connections> = HashMap::new();
        let mut tables: HashMap<String, Arc<Mutex<()>>> = HashMap::new();
        let mut workers = Vec::new();
        for spec in SinkSpec::all(config)? {
            workers.push(match &spec.kind {
                SinkKind::Events => SinkWorker {
                    connections: for_events.clone(),
                    destination: Destination::Events(events.clone()),
                    table: Arc::default(),
                    spec,
                },
                SinkKind::Column(column) => {
                    let url = column.database_url_or_default(config)?;
                    let connections = for_database.entry(url.expose_secret().into());
                    let sink = ColumnSink::new(sources[&spec.action].clone());
                    SinkWorker {
                        connections: connections.or_insert(Connections::new(config)?).clone(),
                        destination: Destination::Column(sink.into()),
                        table: tables.entry(column.table.clone()).or_default().clone(),
                        spec,
                    }
                }
            });
        }
        let store = Ledger::new(config, 1)?.sinks;
        Ok(Self { workers, store })
    }

    pub async fn run(self, commits: watch::Receiver<Traffic>, stop: &CancellationToken) {
        let Self { workers, store } = self;
        let mut heartbeat = Heartbeat::new(workers.iter().map(|one| one.spec.clone()).collect());
        let task = Task::periodic("column-ownership", "recording this consumer's columns");
        // Until the first heartbeat, another consumer would release a column that this one takes.
        while !beat(&mut heartbeat, &store, &task).await && !stop.is_cancelled() {
            sleep(POLL).await;
        }
        let keep_beating = async {
            loop {
                sleep(HEARTBEAT_EVERY).await;
                beat(&mut heartbeat, &store, &task).await;
            }
        };
        let due = watch::Sender::new(Vec::new());
        let run = |worker: SinkWorker| worker.run(commits.clone(), due.subscribe(), stop);
        tokio::select! {
            _ = join_all(workers.into_iter().map(run)) => {}
            () = poll_due(&store, commits.clone(), &due) => {}
            () = keep_beating => {}
        }
        // If this fails, the other consumers notice that the heartbeats have stopped.
        let _ = heartbeat.stop(&store).await;
    }
}

/// Finds the sinks that have work with one query for all of them, so that idle sinks cost nothing.
async fn poll_due(
    store: &SinkStore,
    mut commits: watch::Receiver<Traffic>,
    due: &watch::Sender<Vec<i32>>,
) {
    loop {
        commits.mark_unchanged();
        // An error is ignored here, because each sink reports its own.
        due.send_replace(store.due().await.unwrap_or_default());
        if let Ok(Err(_stopped)) = timeout(POLL, commits.changed()).await {
            sleep(POLL).await;
        }
    }
}

/// Records this consumer's columns and releases those that no consumer has. False if it fails.
async fn beat(heartbeat: &mut Heartbeat, store: &SinkStore, task: &Task) -> bool {
    let released = heartbeat.send(store).await;
    let Ok(released) = released.inspect_err(|error| task.failed(error)) else {
        return false;
    };
    task.progressed();
    for column in released {
        tracing::info!("{column} is no longer the service's: no counter-consumer has it");
    }
    true
}
