use std::sync::Arc;

use like_broker::Broker;
use like_ledger::Ledger;
use like_redis::Topology;
use like_runtime::{Config, config::ConfigError};

use crate::{
    batch::Overload,
    epoch::{BrokerLink, Gate},
    residency::LoadPools,
    stopping::Stopping,
};

/// The connections and counters that the partitions of one process share. A supervisor hands each
/// task the ones that it uses.
pub struct Resources {
    /// The name under which this process holds leases.
    pub instance: String,
    pub stopping: Arc<Stopping>,
    pub config: Arc<Config>,
    pub topology: Topology,
    pub link: Arc<BrokerLink>,
    pub gate: Arc<Gate>,
    /// For occasional queries. Loads and the gate have their own connections.
    pub ledger: Ledger,
    pub pools: Arc<LoadPools>,
    pub write_overload: Overload,
    pub read_overload: Overload,
}

impl Resources {
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        let topology = Topology::new(&config)?;
        let link = Arc::new(BrokerLink::new(Broker::new(&config)?));
        let gate = Gate::new(Ledger::new(&config, 1)?.partitions, link.watch());
        Ok(Self {
            instance: uuid::Uuid::new_v4().simple().to_string(),
            stopping: Arc::default(),
            topology,
            gate: Arc::new(gate),
            link,
            ledger: Ledger::new(&config, 2)?,
            pools: Arc::new(LoadPools::new(&config)?),
            write_overload: Overload::default(),
            read_overload: Overload::default(),
            config: Arc::new(config),
        })
    }
}
