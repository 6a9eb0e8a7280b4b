use like_ledger::{Ledger, SinkSpec};
use like_redis::Topology;
use like_runtime::{Config, broker::Broker, config::ConfigError};
use uuid::Uuid;

use crate::{
    batch::Overload, epoch::Gate, lists::Lists, relay::Link, residency::Lanes, stopping::Stopping,
};

/// What the partitions of one process share.
pub struct Instance {
    /// Names this process in a lease.
    pub id: String,
    pub config: Config,
    pub sinks: Vec<SinkSpec>,
    pub topology: Topology,
    pub link: Link,
    pub gate: Gate,
    /// For status and other admin calls. Loads and the gate have their own connections.
    pub ledger: Ledger,
    pub lanes: Lanes,
    pub lists: Lists,
    pub stopping: Stopping,
    pub write_overload: Overload,
    pub read_overload: Overload,
}

impl Instance {
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        let topology = Topology::new(&config)?;
        let link = Link::new(Broker::new(&config)?);
        Ok(Self {
            id: Uuid::new_v4().simple().to_string(),
            sinks: SinkSpec::all(&config)?,
            topology,
            gate: Gate::new(Ledger::new(&config, 1)?, link.watch()),
            link,
            ledger: Ledger::new(&config, 2)?,
            lanes: Lanes::new(&config)?,
            lists: Lists::new(&config)?,
            stopping: Stopping::default(),
            write_overload: Overload::default(),
            read_overload: Overload::default(),
            config,
        })
    }
}
