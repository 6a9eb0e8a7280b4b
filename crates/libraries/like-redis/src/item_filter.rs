//! A Bloom filter of the partition's items that have a count. An item that is not in it is empty,
//! so its first like, and every read until then, needs nothing from the ledger.
//!
//! A filter starts empty. From then on, write.lua adds each item whose count leaves zero. Once the
//! ledger has every earlier write, its items are added too and the filter is complete. Nothing is
//! ever removed. Without a complete filter, an item that is not resident is simply cold.

use like_core::{ActionName, Item, Version};
use redis::cmd;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{
    RedisConnection, StoreError,
    scripts::{
        self,
        constants::{FILTER_HEADER_BYTES, FILTER_TOKEN_OFFSET, FINGERPRINT_BYTES},
    },
};

/// Redis numbers the bits of a byte from the highest.
const FIRST_BIT: u8 = 0x80;

fn fingerprint(action: &ActionName, id: &str) -> [u8; FINGERPRINT_BYTES] {
    xxh3_64_with_seed(id.as_bytes(), action.number() as u64).to_le_bytes()
}

pub(crate) fn fingerprints<'a>(items: impl IntoIterator<Item = &'a Item>) -> Vec<u8> {
    let of_item = |item: &Item| fingerprint(&item.action, item.id.as_str());
    items.into_iter().flat_map(of_item).collect()
}

/// A filter that is being built from the ledger's items.
pub struct ItemFilterBuilder {
    bytes: Vec<u8>,
    /// The items must be read from a ledger that has reached this version.
    pub begun_at: Version,
}

impl ItemFilterBuilder {
    pub fn add(&mut self, action: &ActionName, id: &str) {
        let filter = &mut self.bytes[FILTER_HEADER_BYTES..];
        for number in fingerprint(action, id).as_chunks().0 {
            let bit = u32::from_le_bytes(*number) as usize % (8 * filter.len());
            filter[bit / 8] |= FIRST_BIT >> (bit % 8);
        }
    }
}

impl RedisConnection {
    /// The size of the filter in bytes, if there is a complete one.
    pub async fn item_filter_size(&mut self) -> Result<Option<usize>, StoreError> {
        let key = self.keys.item_filter.clone();
        let complete: bool = self.query(cmd("GETBIT").arg(&key).arg(0)).await?;
        let length: usize = self.query(cmd("STRLEN").arg(&key)).await?;
        Ok(length.checked_sub(FILTER_HEADER_BYTES).filter(|_| complete))
    }

    /// Replaces the filter with an empty one of this size. A random `token` identifies the builder.
    pub async fn begin_item_filter(
        &mut self,
        size: usize,
        token: u64,
    ) -> Result<ItemFilterBuilder, StoreError> {
        let mut bytes = vec![0; FILTER_HEADER_BYTES + size];
        bytes[FILTER_TOKEN_OFFSET..FILTER_HEADER_BYTES].copy_from_slice(&token.to_le_bytes());
        let arguments = (&bytes[..FILTER_HEADER_BYTES], size);
        let begun_at = self.run(&scripts::BEGIN_ITEM_FILTER, arguments).await?;
        Ok(ItemFilterBuilder { bytes, begun_at })
    }

    /// Completes the filter, unless it has been dropped or replaced meanwhile.
    pub async fn finish_item_filter(
        &mut self,
        mut filter: ItemFilterBuilder,
    ) -> Result<(), StoreError> {
        filter.bytes[0] = FIRST_BIT;
        let temporary = [self.keys.staging(0)];
        (self.run_on(&scripts::FINISH_ITEM_FILTER, &temporary, filter.bytes)).await
    }
}
