//! A partition's copy of the ledger's list of barred users.

use crate::{Session, StoreError, scripts};

#[derive(Default)]
pub struct Barred<'a> {
    /// Writes to their own items are refused too.
    pub erased: Vec<&'a str>,
    pub suspended: Vec<&'a str>,
}

impl Session {
    /// Bars users or lifts their bars, which makes `version` of the list out of `previous`.
    /// False if the list is older than that, and has to be replaced.
    pub async fn change_bars(
        &mut self,
        (previous, version): (i64, i64),
        users: &Barred<'_>,
        barred: bool,
    ) -> Result<bool, StoreError> {
        let command = if barred { "SADD" } else { "SREM" };
        self.bar(version, command, &previous.to_string(), users)
            .await
    }

    /// Replaces the list, unless it is at this version or a later one.
    pub async fn replace_bars(
        &mut self,
        version: i64,
        users: &Barred<'_>,
    ) -> Result<(), StoreError> {
        self.bar(version, "SADD", "", users).await.map(drop)
    }

    /// The list's version, its users and those who are being erased, if it is newer than `version`.
    pub async fn bars_newer_than(
        &mut self,
        version: i64,
    ) -> Result<Option<(i64, Vec<String>, Vec<String>)>, StoreError> {
        let keys = &self.keys;
        let mut call = scripts::NEWER_BARS.call(3);
        call.arg(&keys.meta).arg(&keys.barred).arg(&keys.erased);
        call.arg(keys.epoch).arg(version);
        self.run(&scripts::NEWER_BARS, &call).await
    }

    async fn bar(
        &mut self,
        version: i64,
        command: &str,
        previous: &str,
        users: &Barred<'_>,
    ) -> Result<bool, StoreError> {
        let mut call = scripts::BAR.call(3);
        call.arg(&self.keys.meta)
            .arg(&self.keys.barred)
            .arg(&self.keys.erased);
        call.arg(self.keys.epoch).arg(version).arg(command);
        call.arg(previous).arg(users.erased.len());
        call.arg(&users.erased).arg(&users.suspended);
        self.run(&scripts::BAR, &call).await
    }
}
