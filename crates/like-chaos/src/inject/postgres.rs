//! Failovers of Postgres to a streaming standby that is behind.

use anyhow::Result;
use like_testkit::{Standby, wait_for};
use rand::Rng;
use sqlx::AssertSqlSafe;
use tokio::time::{Instant, sleep, sleep_until};

use super::Injection;
use crate::fault::{Fault, Part, Promotion};

const POSTGRES: Option<Part> = Some(Part::Postgres);

impl Injection<'_> {
    pub(super) async fn promote_standby(&mut self, promotion: Promotion) -> Result<()> {
        let mut standby = Standby::of(&self.rig.postgres).await?;
        standby.catch_up(&self.rig.postgres).await?;
        // Within the margin, nothing may be lost. The rest of it is left for a busy machine.
        let lag = Fault::MARGIN.mul_f64(self.random.random_range(0.15..0.6));
        let fell_behind = Instant::now();
        self.strike();
        standby.kill().await?;
        let at_most_on_standby = self.applied().await?;
        wait_for("a commit that the standby lacks", || async {
            (self.applied().await.ok()? > at_most_on_standby).then_some(())
        })
        .await?;
        sleep_until(fell_behind + lag).await;

        // The services lose the primary at one moment, however long it takes to kill it.
        self.sever(None, POSTGRES, true).await;
        let crashed = Instant::now();
        if crashed - fell_behind > Fault::MARGIN {
            let lag = crashed - fell_behind;
            println!("The machine is slow: the standby lagged by {lag:.1?}, beyond the margin.");
        }
        let on_primary = self.applied().await?;
        let silent = self.random.random_bool(0.3);
        self.sever(None, POSTGRES, silent).await;
        standby.take_over(&mut self.rig.postgres).await?;

        if promotion == Promotion::AfterReadOnly {
            self.reconnect().await?;
            sleep(self.length).await;
            self.round.rolled_back = on_primary - self.applied().await?;
            return self.rig.postgres.promote().await;
        }
        sleep_until(crashed + self.length).await;
        self.rig.postgres.promote().await?;
        self.round.rolled_back = on_primary - self.applied().await?;
        self.reconnect().await
    }

    /// Closes the connections to the old primary, and lets new ones through.
    async fn reconnect(&mut self) -> Result<()> {
        for proxy in self.rig.proxies(None, POSTGRES) {
            proxy.cut().await;
            proxy.restore().await?;
        }
        Ok(())
    }

    /// How many writes the ledger has.
    async fn applied(&self) -> Result<i64> {
        let ledger = &self.rig.likes.namespace;
        let query = format!("SELECT sum(applied)::bigint FROM {ledger}.partitions");
        let applied = sqlx::query_scalar(AssertSqlSafe(query));
        Ok(applied.fetch_one(&self.rig.likes.database).await?)
    }
}
