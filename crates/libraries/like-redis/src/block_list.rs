//! A partition's copy of the ledger's list of blocked users.

use serde::Serialize;

use crate::{RedisConnection, StoreError, scripts};

#[derive(Default, Serialize)]
pub struct BlockList<'a> {
    /// Writes to the items that stand for these users are refused too.
    pub erased: Vec<&'a str>,
    pub suspended: Vec<&'a str>,
}

#[derive(Serialize)]
struct Update<'a> {
    version: i64,
    /// The version that this update changes, or `None` to replace the whole list.
    previous_version: Option<i64>,
    /// False unblocks the users.
    blocks: bool,
    users: &'a BlockList<'a>,
}

impl RedisConnection {
    /// Blocks or unblocks users, which takes the list from `previous` to `version`. Returns false if
    /// the list is older than `previous`, and so has to be replaced.
    pub async fn update_block_list(
        &mut self,
        (previous, version): (i64, i64),
        users: &BlockList<'_>,
        blocks: bool,
    ) -> Result<bool, StoreError> {
        let update = scripts::msgpack(&Update {
            version,
            previous_version: Some(previous),
            blocks,
            users,
        });
        self.run(&scripts::UPDATE_BLOCK_LIST, update).await
    }

    /// Replaces the list, unless it is at this version or a later one.
    pub async fn replace_block_list(
        &mut self,
        version: i64,
        users: &BlockList<'_>,
    ) -> Result<(), StoreError> {
        let update = scripts::msgpack(&Update {
            version,
            previous_version: None,
            blocks: true,
            users,
        });
        self.run(&scripts::UPDATE_BLOCK_LIST, update).await
    }

    /// The list's version, its users and those who are being erased, if it is newer than `version`.
    pub async fn block_list_newer_than(
        &mut self,
        version: i64,
    ) -> Result<Option<(i64, Vec<String>, Vec<String>)>, StoreError> {
        self.run(&scripts::READ_BLOCK_LIST, version).await
    }
}
