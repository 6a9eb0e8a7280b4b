//! Starts the tasks of an open partition, and connects them.

use std::sync::{Arc, atomic::AtomicBool};

use like_redis::State;

use super::Resources;
use crate::{
    epoch::{Epoch, Tasks},
    outbox::SafeVersion,
    read::PartitionReader,
    relay::{self, Relay},
    residency::{ColdItems, Residency},
    write::{WriteTask, Writer},
};

pub struct OpenPartition {
    pub epoch: Epoch,
    pub writer: Writer,
    pub reader: PartitionReader,
    pub residency: Residency,
    /// A write has found the backlog at `max_backlog` since the supervisor's last tick.
    pub is_backlog_full: Arc<AtomicBool>,
    pub safe: SafeVersion,
}

impl OpenPartition {
    /// Starts the tasks that every instance runs.
    pub fn start(epoch: Epoch, resources: &Resources) -> (Self, Tasks) {
        let residency = Residency {
            epoch: epoch.clone(),
            config: resources.config.clone(),
            pools: resources.pools.clone(),
            pressure: Arc::default(),
        };
        let write = WriteTask {
            epoch: epoch.clone(),
            config: resources.config.clone(),
            ledger: resources.pools.lookups.clone(),
            // Nothing is announced before the first write, but a rejected write also waits for the head.
            safe: SafeVersion::new(epoch.id - 1),
            is_backlog_full: Arc::default(),
        };
        let mut tasks = Tasks::new();
        let cold = ColdItems::start(residency.clone(), &mut tasks);
        let (writes, reads) = (&resources.write_overload, &resources.read_overload);
        let open = Self {
            epoch,
            safe: write.safe.clone(),
            is_backlog_full: write.is_backlog_full.clone(),
            writer: Writer::start(write, cold.clone(), writes.clone(), &mut tasks),
            reader: PartitionReader::start(residency.clone(), cold, reads.clone(), &mut tasks),
            residency,
        };
        (open, tasks)
    }

    /// The holder of the lease relays and evicts. The other instances follow its announcements.
    pub fn start_role(&self, resources: &Resources, state: &State) -> Tasks {
        let (epoch, safe, mut tasks) = (self.epoch.clone(), self.safe.clone(), Tasks::new());
        if state.holder {
            let (link, instance) = (resources.link.clone(), resources.instance.clone());
            tasks.spawn(
                Relay {
                    epoch,
                    link,
                    safe,
                    instance,
                }
                .run(state.clone()),
            );
            tasks.spawn(self.residency.clone().evict());
        } else {
            tasks.spawn(relay::follow(epoch, safe));
        }
        tasks
    }
}
