use like_core::Version;

use crate::{
    StoreError,
    scripts::constants::{RECORD_BYTES, TOGGLE},
};

/// What Redis keeps beside the set of an item that is not cold. scripts/parts/record.lua writes it.
#[derive(Clone, Copy)]
pub(crate) struct ItemRecord {
    pub count: i64,
    /// The version of its last write since it was loaded, or 0.
    pub written: Version,
    /// When it was last used, in milliseconds since 1970.
    pub used: i64,
    /// For a tally, how many users and requests it remembers.
    pub remembered: Option<i64>,
    /// How many of a toggle's members only the ledger has. The set is partial if there are any.
    pub missing: i64,
}

impl ItemRecord {
    pub fn read(bytes: &[u8]) -> Result<Self, StoreError> {
        let bytes = <&[u8; RECORD_BYTES]>::try_from(bytes)
            .map_err(|_| StoreError::Corrupt("an item record of the wrong size".into()))?;
        let (fields, _) = bytes.as_chunks();
        let [count, written, used, remembered, missing] =
            std::array::from_fn(|field| f64::from_le_bytes(fields[field]) as i64);
        Ok(Self {
            count,
            written,
            used,
            remembered: (remembered != TOGGLE).then_some(remembered),
            missing,
        })
    }
}
