//! Every Redis key. Only the lease and the keys of a load in progress expire, and losing those is safe.

use like_core::{ActionName, Item, Version};

/// Declares each key as `field: prefix + "name"`.
macro_rules! keys {
    ($($(#[$doc:meta])* $field:ident: $prefix:ident + $name:literal,)*) => {
        /// The keys of one partition in one epoch.
        #[derive(Debug)]
        pub(crate) struct Keys {
            pub epoch: Version,
            prefixes: Prefixes,
            $($(#[$doc])* pub $field: String,)*
        }

        impl Keys {
            fn under(partition: String, epoch: Version) -> Self {
                let prefixes = Prefixes { epoch: format!("{partition}{epoch}:"), partition };
                Self { epoch, $($field: prefixes.$prefix.clone() + $name,)* prefixes }
            }

            /// The key that a script names in its `@keys` line.
            pub fn by_name(&self, name: &str) -> &str {
                match name {
                    $(stringify!($field) => &self.$field,)*
                    _ => unreachable!("a script names the unknown key {name}"),
                }
            }
        }
    };
}

#[derive(Debug)]
struct Prefixes {
    partition: String,
    epoch: String,
}

keys! {
    /// Hash: the epoch, the primary that opened it, and the cursors.
    meta: partition + "meta",
    /// String: the installation that these keys belong to.
    installation: partition + "installation",
    /// String: the instance that relays.
    lease: partition + "lease",
    /// Set: earlier epochs whose keys are still to be deleted.
    retired: partition + "retired",
    /// Hashes: the records of jobs that have recently started, and of those that have recently ended.
    jobs_started: partition + "jobs:started",
    jobs_ended: partition + "jobs:ended",
    /// Hash: the record of each item that is not cold, under the key of its set.
    records: epoch + "items",
    /// String: a Bloom filter of the items that have a count.
    item_filter: epoch + "roster",
    /// Set: the keys of the large sets, which random samples would miss.
    large: epoch + "large",
    /// Sorted set: the keys of the tallies that remember something, by their next expiry.
    expiring: epoch + "expiring",
    /// Sorted set: the users who were removed from partial sets, until the ledger has the removal.
    tombstones: epoch + "removals",
    /// Stream: the accepted writes. Each entry is a batch, and its id is the batch's last version.
    outbox: epoch + "outbox",
    /// Stream: one entry, whose id is the last version that may be acknowledged.
    safe: epoch + "safe",
    /// Set: the users whose writes are refused.
    blocked: epoch + "barred",
    /// Set: those of them who are being erased.
    erased: epoch + "erased",
}

impl Keys {
    pub fn new(namespace: &str, partition: u16) -> Self {
        Self::under(format!("{namespace}:{{{partition}}}:"), 0)
    }

    pub fn at(&self, epoch: Version) -> Self {
        Self::under(self.prefixes.partition.clone(), epoch)
    }

    /// Set: an item's users. For a tally, a sorted set: the keys that it remembers, by expiry.
    ///
    /// An action's name holds a dot and no colon, and the id comes last, so no id can spell another
    /// key.
    pub fn set(&self, Item { action, id }: &Item) -> String {
        [&self.prefixes.epoch, action.as_str(), ":", id.as_str()].concat()
    }

    pub fn sets<'a>(&self, items: impl IntoIterator<Item = &'a Item>) -> Vec<String> {
        items.into_iter().map(|item| self.set(item)).collect()
    }

    /// The item whose set this key is.
    pub fn item(&self, set: &str) -> Option<Item> {
        let (action, id) = set.strip_prefix(&self.prefixes.epoch)?.split_once(':')?;
        Some(Item {
            action: ActionName::parse(action)?,
            id: id.parse().ok()?,
        })
    }

    /// String: exists while an instance is loading a large item.
    pub fn load_lock(&self, item: &Item) -> String {
        format!("{}loader:{}:{}", self.prefixes.epoch, item.action, item.id)
    }

    /// Sorted set: the part of a large tally that one load has brought so far.
    pub fn staging(&self, load: u128) -> String {
        format!("{}staging:{load:x}", self.prefixes.epoch)
    }
}
