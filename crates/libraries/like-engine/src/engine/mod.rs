//! The engine of one process: its partitions, and the tasks that they share.

mod ledger;
mod ownership;
mod requests;
mod routing;

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures_util::{FutureExt, future::join_all};
use like_core::Item;
use like_ledger::{Ledger, ListReader, SinkSpec};
use like_runtime::{Config, config::ConfigError, telemetry::Task};
use tokio::{
    runtime::Handle,
    sync::{Mutex, Semaphore, SemaphorePermit},
    task::JoinSet,
};

use crate::{
    error::Unavailable,
    metrics::METRICS,
    partition::{Partition, Resources, Supervisor},
    residency::{Residency, build_item_filters},
    stopping::Stopping,
};

/// How many writes and item reads may be in flight at once.
const CAPACITY: usize = 250_000;
/// How long a stop waits to give up the leases. They expire by themselves soon after.
const RESIGN_LIMIT: Duration = Duration::from_secs(1);

pub struct Engine {
    /// The name under which this process holds leases.
    pub id: String,
    pub config: Arc<Config>,
    pub sinks: Vec<SinkSpec>,
    /// For the status and other occasional queries.
    pub ledger: Ledger,
    pub stopping: Arc<Stopping>,
    pub(crate) resources: Arc<Resources>,
    pub(crate) partitions: Vec<Arc<Partition>>,
    supervisors: Mutex<JoinSet<()>>,
    capacity: Semaphore,
    lists: ListReader,
    lists_task: Task,
}

impl Engine {
    /// Connects to nothing yet. Every request is refused until [`Self::run`] has opened its partition.
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        // Prometheus shows no increase for a counter that it first sees above zero.
        LazyLock::force(&METRICS);
        let resources = Arc::new(Resources::new(config)?);
        let config = resources.config.clone();
        Ok(Self {
            id: resources.instance.clone(),
            sinks: SinkSpec::all(&config)?,
            ledger: resources.ledger.clone(),
            stopping: resources.stopping.clone(),
            partitions: (0..config.partitions).map(Partition::new).collect(),
            supervisors: Mutex::default(),
            capacity: Semaphore::new(CAPACITY),
            lists: ListReader::new(&config)?,
            lists_task: Task::on_demand("lists", "reading lists, totals and rankings"),
            resources,
            config,
        })
    }

    /// Prepares the ledger, and then runs the partitions and `alongside`. Returns only if the
    /// configuration turns out to be wrong.
    ///
    /// The partitions are spread over `runtimes`. With the HTTP workers' runtimes, a request can reach
    /// its partition's tasks without waking another thread.
    pub async fn run(
        &self,
        runtimes: impl Future<Output = Vec<Handle>>,
        alongside: impl Future<Output = Result<(), ConfigError>>,
    ) -> Result<(), ConfigError> {
        let Resources { link, gate, .. } = &*self.resources;
        let partitions = async {
            let (installation, incarnation) = ownership::prepare(&self.resources).await?;
            for (partition, runtime) in self.partitions.iter().zip(runtimes.await.iter().cycle()) {
                let run = Supervisor::run(partition.clone(), self.resources.clone());
                self.supervisors.lock().await.spawn_on(run, runtime);
            }
            let stay_prepared = self.ledger.schema.stay_prepared(&self.config, incarnation);
            tokio::try_join!(
                gate.poll(self.config.partitions),
                build_item_filters(&self.ledger.items, || self.leased()).map(Ok),
                stay_prepared.map(Err::<(), _>),
                ownership::claim(&self.resources, installation),
                alongside
            )
        };
        tokio::try_join!(partitions, link.run(gate).map(Ok)).map(drop)
    }

    /// The open partitions whose lease this instance holds.
    fn leased(&self) -> Vec<Residency> {
        let leased = self.partitions.iter().filter(|one| one.holds_lease());
        Vec::from_iter(leased.filter_map(|one| Some(one.open().ok()?.residency.clone())))
    }

    /// Stops the partitions and gives up their leases, so that another instance can relay at once.
    pub async fn shut_down(&self) {
        // The supervisors stop first, or they would take the leases again.
        self.supervisors.lock().await.shutdown().await;
        let resign = self.partitions.iter().map(|one| one.resign(&self.id));
        let _ = tokio::time::timeout(RESIGN_LIMIT, join_all(resign)).await;
    }

    /// Whether every partition has been open at some time since the process started.
    pub fn has_started(&self) -> bool {
        self.partitions.iter().all(|one| one.has_opened())
    }

    pub fn partition_of(&self, item: &Item) -> usize {
        item.partition(self.config.partitions).into()
    }

    fn reserve(&self, size: usize) -> Result<SemaphorePermit<'_>, Unavailable> {
        let permit = self.capacity.try_acquire_many(size.min(CAPACITY) as u32);
        permit.map_err(|_| Unavailable::Overloaded)
    }
}
