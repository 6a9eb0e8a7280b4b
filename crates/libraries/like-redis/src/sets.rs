//! How resident items are named in a call, and how their records are read.

use foldhash::{HashMap, HashMapExt};
use like_core::{Item, Version};
use redis::Cmd;

use crate::Session;

const RECORD_BYTES: usize = 40;
/// Stands where a tally has its number of keys.
pub(crate) const TOGGLE: i64 = -1;

/// An item's record, as the prelude packs it.
#[derive(Clone, Copy)]
pub(crate) struct ItemRecord {
    pub count: i64,
    pub written: Version,
    /// In milliseconds since 1970.
    pub used: i64,
    /// How many keys a tally remembers.
    pub keys: Option<i64>,
    /// How many of a set's members only the ledger has.
    pub missing: i64,
}

impl ItemRecord {
    pub fn read(bytes: &[u8]) -> Option<Self> {
        Some(Self::from(<&[u8; RECORD_BYTES]>::try_from(bytes).ok()?))
    }
}

impl From<&[u8; RECORD_BYTES]> for ItemRecord {
    fn from(bytes: &[u8; RECORD_BYTES]) -> Self {
        let (fields, _) = bytes.as_chunks();
        let [count, written, used, keys, missing] =
            std::array::from_fn(|field| f64::from_le_bytes(fields[field]) as i64);
        Self {
            count,
            written,
            used,
            keys: (keys != TOGGLE).then_some(keys),
            missing,
        }
    }
}

/// The distinct items, and for each of the given ones its place among them.
pub(crate) fn distinct<'a>(
    items: impl ExactSizeIterator<Item = &'a Item>,
) -> (Vec<&'a Item>, Vec<usize>) {
    let mut places = HashMap::with_capacity(items.len());
    let mut sets = Vec::with_capacity(items.len());
    let place = |item| {
        *places.entry(item).or_insert_with(|| {
            sets.push(item);
            sets.len() - 1
        })
    };
    let places = items.map(place).collect();
    (sets, places)
}

impl Session {
    /// The most sets, writes or reads in one call: Lua's `unpack` stops near 8,000 values.
    pub const MAX_BATCH: usize = 3000;

    pub(crate) fn add_sets<'a>(&self, call: &mut Cmd, items: impl IntoIterator<Item = &'a Item>) {
        let mut buffer = String::new();
        for item in items {
            call.arg(self.keys.set(item, &mut buffer));
        }
    }
}
