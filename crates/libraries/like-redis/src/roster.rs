//! The roster: a Bloom filter of a partition's items that have a count. An item that is not on it
//! is empty, so its first like, and every read until then, needs nothing from the ledger.
//!
//! A roster is begun blank. From then on write.lua enrols each item whose count leaves zero. Once
//! the ledger has everything from before, its items are added and the roster is whole. Nothing is
//! ever taken off. Without a whole roster, an item that is not resident is simply cold.

use like_core::{ActionName, Version};
use redis::cmd;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::{Session, StoreError, scripts};

/// Before the filter: a bit that says that it is whole, and in the second half its builder's token.
const HEAD_BYTES: usize = 16;
const WHOLE: u8 = 0x80;

/// Two numbers, each of which picks one of an item's bits.
pub(crate) fn print(action: &ActionName, id: &str) -> [u8; 8] {
    xxh3_64_with_seed(id.as_bytes(), action.number() as u64).to_le_bytes()
}

/// A roster that has been begun, and the ledger's items so far.
pub struct Roster {
    bytes: Vec<u8>,
    /// The ledger must have reached this version wherever its items are read.
    pub begun_at: Version,
}

impl Roster {
    pub fn add(&mut self, action: &ActionName, id: &str) {
        let filter = &mut self.bytes[HEAD_BYTES..];
        for number in print(action, id).as_chunks().0 {
            let bit = u32::from_le_bytes(*number) as usize % (8 * filter.len());
            filter[bit / 8] |= 0x80 >> (bit % 8);
        }
    }
}

impl Session {
    /// The bytes of the roster's filter, if there is a whole one.
    pub async fn roster_size(&mut self) -> Result<Option<usize>, StoreError> {
        let is_whole: bool = self
            .query(cmd("GETBIT").arg(&self.keys.roster).arg(0))
            .await?;
        let length: usize = self.query(cmd("STRLEN").arg(&self.keys.roster)).await?;
        Ok(length.checked_sub(HEAD_BYTES).filter(|_| is_whole))
    }

    /// Replaces the roster with a blank one of this size. `random` tells it from any other.
    pub async fn begin_roster(&mut self, size: usize, random: u64) -> Result<Roster, StoreError> {
        let mut bytes = vec![0; HEAD_BYTES + size];
        bytes[HEAD_BYTES / 2..HEAD_BYTES].copy_from_slice(&random.to_le_bytes());
        let mut call = scripts::BEGIN_ROSTER.call(2);
        call.arg(&self.keys.meta).arg(&self.keys.roster);
        call.arg(self.keys.epoch)
            .arg(&bytes[..HEAD_BYTES])
            .arg(size);
        let begun_at = self.run(&scripts::BEGIN_ROSTER, &call).await?;
        Ok(Roster { bytes, begun_at })
    }

    /// Makes the roster whole, unless it has been dropped or begun again meanwhile.
    pub async fn finish_roster(&mut self, mut roster: Roster) -> Result<(), StoreError> {
        roster.bytes[0] = WHOLE;
        let mut call = scripts::FINISH_ROSTER.call(3);
        call.arg(&self.keys.meta).arg(&self.keys.roster);
        call.arg(self.keys.staging(0));
        call.arg(self.keys.epoch).arg(roster.bytes);
        self.run(&scripts::FINISH_ROSTER, &call).await
    }
}
