//! A partition's copy of the ledger's list of barred users.

use crate::{Session, StoreError, scripts};

impl Session {
    /// Bars users or lifts their bars, which makes `version` of the list out of `previous`.
    /// False if the list is older than that, and has to be replaced.
    pub async fn change_bars(
        &mut self,
        (previous, version): (i64, i64),
        users: &[&str],
        barred: bool,
    ) -> Result<bool, StoreError> {
        let command = if barred { "SADD" } else { "SREM" };
        self.bar(version, command, &previous.to_string(), users)
            .await
    }

    /// Replaces the list, unless it is at this version or a later one.
    pub async fn replace_bars(&mut self, version: i64, users: &[&str]) -> Result<(), StoreError> {
        self.bar(version, "SADD", "", users).await.map(drop)
    }

    async fn bar(
        &mut self,
        version: i64,
        command: &str,
        previous: &str,
        users: &[&str],
    ) -> Result<bool, StoreError> {
        let mut call = scripts::BAR.call(2);
        call.arg(&self.keys.meta).arg(&self.keys.barred);
        call.arg(self.keys.epoch).arg(version).arg(command);
        self.run(&scripts::BAR, call.arg(previous).arg(users)).await
    }
}
