//! Starts the tasks of an open partition, and connects them.

use std::sync::{Arc, atomic::AtomicBool};

use like_redis::State;

use super::Resources;
use crate::{
    epoch::{Epoch, Tasks},
    outbox::SafeVersion,
    read::{PartitionReader, ReadTask},
    relay::{self, Relay},
    residency::{ColdItems, Evictor, LoadTask, MemoryPressure},
    write::{WriteTask, Writer},
};

pub struct OpenPartition {
    pub epoch: Epoch,
    pub writer: Writer,
    pub reader: PartitionReader,
    pub pressure: Arc<MemoryPressure>,
    /// A write has found the backlog at `max_backlog` since the supervisor's last tick.
    pub is_backlog_full: Arc<AtomicBool>,
    pub safe: SafeVersion,
}

impl OpenPartition {
    /// Starts the tasks that every instance runs.
    pub fn start(epoch: Epoch, resources: &Resources) -> (Self, Tasks) {
        let Resources { config, pools, .. } = resources;
        let (pressure, is_backlog_full) = (Arc::default(), Arc::default());
        // Nothing is announced before the first write, but a rejected write also waits for the head.
        let safe = SafeVersion::new(epoch.id - 1);
        let load = LoadTask {
            epoch: epoch.clone(),
            config: config.clone(),
            pools: pools.clone(),
            pressure: Arc::clone(&pressure),
        };
        let read = ReadTask {
            epoch: epoch.clone(),
            config: config.clone(),
            pools: pools.clone(),
            pressure: Arc::clone(&pressure),
        };
        let write = WriteTask {
            epoch: epoch.clone(),
            config: config.clone(),
            safe: safe.clone(),
            is_backlog_full: Arc::clone(&is_backlog_full),
        };
        let mut tasks = Tasks::new();
        let cold = ColdItems::start(load, &mut tasks);
        let (ledger, overload) = (pools.lookups.clone(), resources.write_overload.clone());
        let open = Self {
            writer: Writer::start(write, ledger, cold.clone(), overload, &mut tasks),
            reader: PartitionReader::start(read, cold, resources.read_overload.clone(), &mut tasks),
            epoch,
            pressure,
            is_backlog_full,
            safe,
        };
        (open, tasks)
    }

    /// The holder of the lease relays and evicts. The other instances follow its announcements.
    pub fn start_role(&self, resources: &Resources, instance: &str, state: &State) -> Tasks {
        let (epoch, safe, mut tasks) = (self.epoch.clone(), self.safe.clone(), Tasks::new());
        if !state.holder {
            tasks.spawn(relay::follow(epoch, safe));
            return tasks;
        }
        let relay = Relay {
            epoch: epoch.clone(),
            link: resources.link.clone(),
            safe,
            instance: instance.into(),
        };
        let evictor = Evictor {
            epoch,
            config: resources.config.clone(),
            pressure: self.pressure.clone(),
        };
        tasks.spawn(relay.run(state.clone()));
        tasks.spawn(evictor.run());
        tasks
    }
}
