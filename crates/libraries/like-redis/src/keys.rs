//! Every Redis key. Only the lease and a load in progress expire; no promise rests on them.

use like_core::{ActionName, Item, Version};
use like_events::Id;

/// The keys of one partition in one epoch.
#[derive(Debug)]
pub(crate) struct Keys {
    pub epoch: Version,
    /// Hash: the epoch, the primary that opened it, and the cursors.
    pub meta: String,
    /// String: the installation that these keys belong to.
    pub installation: String,
    /// String: the instance that relays.
    pub lease: String,
    /// Set: earlier epochs whose keys are still to be swept.
    pub retired: String,
    /// Hashes: the records of jobs that have lately started, and of those that have lately ended.
    pub jobs_started: String,
    pub jobs_ended: String,
    /// Hash: a record for each item that is not cold, under the key of its set, since Redis drops an
    /// empty set.
    pub items: String,
    /// String: a filter of the items that have a count.
    pub roster: String,
    /// Set: the keys of the large sets, which random samples would miss.
    pub large: String,
    /// Sorted set: the keys of the tallies that remember something, by their next expiry.
    pub expiring: String,
    /// Sorted set: who has left a partial set, by that write's version, until the ledger has it.
    pub removals: String,
    /// Stream: accepted writes, a batch to an entry, under the batch's last version.
    pub outbox: String,
    /// Stream: one entry, under the version through which the outbox is safe.
    pub safe: String,
    /// Set: the users whose writes are refused.
    pub barred: String,
    /// Set: those of them who are being erased.
    pub erased: String,
    partition_prefix: String,
    prefix: String,
}

impl Keys {
    pub fn new(namespace: &str, partition: u16) -> Self {
        Self::under(format!("{namespace}:{{{partition}}}:"), 0)
    }

    pub fn at(&self, epoch: Version) -> Self {
        Self::under(self.partition_prefix.clone(), epoch)
    }

    fn under(partition: String, epoch: Version) -> Self {
        let prefix = format!("{partition}{epoch}:");
        Self {
            epoch,
            meta: format!("{partition}meta"),
            installation: format!("{partition}installation"),
            lease: format!("{partition}lease"),
            retired: format!("{partition}retired"),
            jobs_started: format!("{partition}jobs:started"),
            jobs_ended: format!("{partition}jobs:ended"),
            items: format!("{prefix}items"),
            roster: format!("{prefix}roster"),
            large: format!("{prefix}large"),
            expiring: format!("{prefix}expiring"),
            removals: format!("{prefix}removals"),
            outbox: format!("{prefix}outbox"),
            safe: format!("{prefix}safe"),
            barred: format!("{prefix}barred"),
            erased: format!("{prefix}erased"),
            partition_prefix: partition,
            prefix,
        }
    }

    /// Set: an item's users. For a tally, a sorted set: the keys that it remembers, by expiry.
    ///
    /// An action's name holds a dot and no colon, and the id comes last, so no id can spell another
    /// key.
    pub fn set<'b>(&self, item: &Item, buffer: &'b mut String) -> &'b str {
        self.set_of(&item.action, &item.id, buffer)
    }

    pub fn set_of<'b>(&self, action: &ActionName, id: &Id, buffer: &'b mut String) -> &'b str {
        buffer.clear();
        buffer.extend([&self.prefix, action.as_str(), ":", id.as_str()]);
        buffer
    }

    /// The item whose set this key is.
    pub fn item(&self, set: &str) -> Option<Item> {
        let (action, id) = set.strip_prefix(&self.prefix)?.split_once(':')?;
        Some(Item {
            action: ActionName::parse(action)?,
            id: id.parse().ok()?,
        })
    }

    /// String: who is loading a large item.
    pub fn loader(&self, item: &Item) -> String {
        format!("{}loader:{}:{}", self.prefix, item.action, item.id)
    }

    /// Sorted set: the part of a large tally that one load has brought so far.
    pub fn staging(&self, load: u128) -> String {
        format!("{}staging:{load:x}", self.prefix)
    }
}
