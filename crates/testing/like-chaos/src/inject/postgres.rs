//! Failovers of Postgres to a streaming standby that is behind.

use std::time::Duration;

use anyhow::Result;
use like_testkit::{Proxy, Standby, wait_for};
use rand::Rng;
use sqlx::AssertSqlSafe;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use super::Injection;
use crate::fault::{Fault, Part, Promotion};

const POSTGRES: Option<Part> = Some(Part::Postgres);
/// Within the margin nothing may be lost. The rest of the margin is left for a busy machine.
const LONGEST_LAG: Duration = Duration::from_millis(1200);

impl Injection<'_> {
    pub(super) async fn promote_standby(&mut self, promotion: Promotion) -> Result<()> {
        let primary = &self.rig.postgres;
        let mut replication = Proxy::to(&primary.url()).await?;
        let standby = Standby::streaming_from(primary, &replication.url()).await?;
        standby.catch_up(primary).await?;

        // Proxies begin and end the lag, since stopping a server takes an unknown time.
        let lag = LONGEST_LAG.mul_f64(self.random.random_range(0.25..1.0));
        let fell_behind = Instant::now();
        replication.silence();
        self.strike();
        // Without a commit in the meantime the standby would lack nothing, so the lag may be longer.
        let _ = timeout_at(fell_behind + LONGEST_LAG, self.next_commit()).await;
        sleep_until(fell_behind + lag).await;
        self.sever(None, POSTGRES, true).await;
        let (crashed, lag) = (Instant::now(), fell_behind.elapsed());
        if lag > Fault::MARGIN {
            println!("The machine is slow: the standby lagged by {lag:.1?}, beyond the margin.");
        }
        replication.cut().await;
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

    async fn next_commit(&self) -> Result<()> {
        let before = self.applied().await?;
        wait_for("the ledger to apply a write", || async {
            (self.applied().await.ok()? > before).then_some(())
        })
        .await
    }

    /// How many writes the ledger has.
    async fn applied(&self) -> Result<i64> {
        let ledger = &self.rig.likes.namespace;
        let query = format!("SELECT sum(applied)::bigint FROM {ledger}.partitions");
        let applied = sqlx::query_scalar(AssertSqlSafe(query));
        Ok(applied.fetch_one(&self.rig.likes.database).await?)
    }
}
