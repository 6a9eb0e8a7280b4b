//! Faults that the application's own team causes: locks, a slow trigger and a rollout.

use anyhow::{Result, ensure};
use like_testkit::wait_for;
use rand::{Rng, seq::SliceRandom};
use serde_json::json;
use sqlx::AssertSqlSafe;
use tokio::time::sleep;

use super::Injection;
use crate::{
    rig::{APIS, CONSUMERS},
    stories::jobs,
};

pub const DROP_TRIGGER: &str = "DROP FUNCTION dawdle CASCADE";
/// Far from the ids of all other users.
const BADGE_USER: u64 = 3_000_000_000;

impl Injection<'_> {
    /// Holds the lock that `CREATE INDEX` takes. Every store still answers, and reads go on.
    pub(super) async fn lock(&mut self, table: &str) -> Result<()> {
        let mut transaction = self.rig.likes.database.begin().await?;
        self.strike();
        let lock = AssertSqlSafe(format!("LOCK TABLE {table} IN SHARE MODE"));
        sqlx::raw_sql(lock).execute(&mut *transaction).await?;
        sleep(self.length).await;
        Ok(transaction.rollback().await?)
    }

    /// The trigger stays until after the calm, so the column has to catch up in spite of it.
    pub(super) async fn add_slow_trigger(&mut self) {
        let milliseconds = self.random.random_range(2..=5);
        let statements = format!(
            "CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN PERFORM pg_sleep({milliseconds} / 1000.0); RETURN NEW; END';
             CREATE TRIGGER dawdle BEFORE UPDATE ON posts FOR EACH ROW EXECUTE FUNCTION dawdle()"
        );
        self.strike().likes.sql(&statements).await;
        sleep(self.length).await;
    }

    /// Restarts the services in a random order, with one more action and other limits.
    pub(super) async fn roll_out(&mut self) -> Result<()> {
        let action = format!("v{}", self.recorder.now());
        let added = format!("[kinds.badge.actions.{action}]\n[kinds.post]");
        self.strike().likes.edit_config("[kinds.post]", &added);
        let idle_after = format!("{}ms", self.random.random_range(1000..2000));
        let filters_mb = self.random.random_range(1..=64).to_string();
        let mut order = [APIS, CONSUMERS].concat();
        order.shuffle(&mut self.random);
        let first_api = order.iter().copied().find(|number| APIS.contains(number));
        for number in order {
            let service = self.rig.service(number);
            let status = service.stop().await;
            ensure!(status.success(), "a graceful stop ended with {status}");
            service.env("LIKES_IDLE_AFTER", &idle_after);
            service.env("LIKES_FILTERS_MB", &filters_mb);
            service.spawn().ready().await;
            if Some(number) == first_api {
                self.erase_through_old_instance(number, &action).await?;
            }
            sleep(self.length / 4).await;
        }
        Ok(())
    }

    /// The instance that does not know the new action must still erase a user's edge of it.
    async fn erase_through_old_instance(&self, new: usize, action: &str) -> Result<()> {
        let path = format!("/v1/items/badge/1/{action}/{BADGE_USER}");
        wait_for("a write of the new action", || async {
            self.callers[new].put(&path).await.then_some(())
        })
        .await?;
        let erase = json!({ "type": "erase_users", "users": [BADGE_USER] });
        let erasure = jobs::run_to_end(self.callers, 1 - new, &erase);
        tokio::time::timeout(like_testkit::PATIENCE, erasure).await??;
        let theirs = format!("user_id = '{BADGE_USER}'");
        if self.rig.likes.ledger_rows("edges", &theirs).await > 0 {
            let detail = format!("an erasure during a rollout left an edge of badge.{action}");
            self.recorder.surprise(detail);
        }
        Ok(())
    }
}
