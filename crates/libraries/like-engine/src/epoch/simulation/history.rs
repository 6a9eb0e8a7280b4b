//! What happened in a run, held against the promises.

use std::collections::BTreeSet;

use like_core::Version;

use super::{INSTANCES, scheduler::Millis};

/// Tells one write from every other, whatever version it is given.
pub type WriteId = i64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    WriteLost,
    WriteDoubled,
    VersionReused,
    EpochReinstalled,
    /// A read was answered from an epoch after a later one had acknowledged a write.
    StaleRead,
    /// An instance said that the ledger lacks writes that cannot be sent again.
    LossReported,
    /// Some instance did not serve again after the faults had stopped.
    Stuck,
}

#[derive(Default, PartialEq)]
pub struct History {
    pub violations: BTreeSet<Violation>,
    pub installed: BTreeSet<Version>,
    pub degraded: bool,
    /// What the ledger holds, in order.
    pub applied: Vec<(Version, WriteId)>,
    versions: BTreeSet<Version>,
    acknowledged: Vec<(Version, WriteId)>,
    newest_acknowledging_epoch: Version,
    last_write: [Millis; INSTANCES],
    last_read: [Millis; INSTANCES],
}

impl History {
    pub fn check(&mut self, holds: bool, otherwise: Violation) {
        if !holds {
            self.violations.insert(otherwise);
        }
    }

    pub fn install(&mut self, epoch: Version) {
        let first = self.installed.insert(epoch);
        self.check(first, Violation::EpochReinstalled);
    }

    pub fn assign(&mut self, version: Version) {
        let first = self.versions.insert(version);
        self.check(first, Violation::VersionReused);
    }

    pub fn acknowledge(
        &mut self,
        now: Millis,
        by: usize,
        epoch: Version,
        write: (Version, WriteId),
    ) {
        self.acknowledged.push(write);
        self.newest_acknowledging_epoch = self.newest_acknowledging_epoch.max(epoch);
        self.last_write[by] = now;
    }

    pub fn answer_read(&mut self, now: Millis, by: usize, epoch: Version) {
        self.check(
            epoch >= self.newest_acknowledging_epoch,
            Violation::StaleRead,
        );
        self.last_read[by] = now;
    }

    /// Whether every instance has acknowledged a write and answered a read after this time.
    pub fn all_served_since(&self, since: Millis) -> bool {
        self.last_write
            .iter()
            .chain(&self.last_read)
            .all(|at| *at > since)
    }

    pub fn check_ledger(&mut self) {
        let applied: BTreeSet<_> = self.applied.iter().copied().collect();
        let writes: BTreeSet<_> = applied.iter().map(|(_, write)| write).collect();
        self.check(writes.len() == self.applied.len(), Violation::WriteDoubled);
        let kept = self
            .acknowledged
            .iter()
            .all(|write| applied.contains(write));
        self.check(kept, Violation::WriteLost);
    }
}
