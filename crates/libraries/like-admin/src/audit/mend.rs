//! Brings counts and resident sets back to the ledger's edges, and sends the counts again.

use std::time::Duration;

use futures_util::future::try_join_all;
use like_core::{ActionName, Item};
use like_wire::AuditPage;
use tokio::time::{Instant, sleep};

use super::{Audit, Halt};

const ROUNDS: usize = 3;
/// How long the ledger may take to get the last change of a wrong item.
const CATCH_UP: Duration = Duration::from_secs(5);
/// How long its writes are held back for that and for the recount, should the repair be cut off.
const HOLD: Duration = Duration::from_secs(8);
const POLL: Duration = Duration::from_millis(20);

impl Audit<'_> {
    /// In a repair, mends the items that the page has found wrong.
    ///
    /// A wrong count and a wrong set cause each other: a write logs the size of the set, and a load
    /// goes by the count. So both are mended in turn, until a recount finds nothing to change.
    pub(super) async fn mend(&self, items: &[&Item], page: &mut AuditPage) -> Result<(), Halt> {
        if !self.repair || items.is_empty() {
            return Ok(());
        }
        let ledger = &self.likes.instance.ledger;
        ledger.recount(items).await?;
        for _ in 0..ROUNDS {
            let partitions = self.likes.partitions().iter();
            let cold = try_join_all(partitions.map(|one| self.make_cold(one.id, items))).await?;
            if cold.contains(&false) {
                break;
            }
            if !ledger.recount(items).await? {
                page.differences.iter_mut().for_each(|d| d.mended = true);
                return Ok(());
            }
        }
        page.problems.push(
            "some items are not mended, because the ledger does not have their last change, and \
             writes to them wait until it does. Check that counter-consumer runs, and repair again"
                .into(),
        );
        Ok(())
    }

    /// Makes a partition's share of the items cold. False if the ledger is too far behind.
    async fn make_cold(&self, partition: u16, items: &[&Item]) -> Result<bool, Halt> {
        let mut items = items.to_vec();
        items.retain(|item| self.likes.partition_of(item) == usize::from(partition));
        if items.is_empty() {
            return Ok(true);
        }
        let serving = self.serving(partition).await?;
        let mut session = serving.store.session().await?;
        let written = session.condemn(&items, HOLD).await?;
        let give_up = Instant::now() + CATCH_UP;
        while serving.position() < written {
            if Instant::now() > give_up {
                return Ok(false);
            }
            sleep(POLL).await;
        }
        // The last writes have logged the wrong count, and the next load would go by it.
        self.likes.instance.ledger.recount(&items).await?;
        session.make_cold(&items, serving.position()).await?;
        session.note_mended().await?;
        Ok(true)
    }

    pub(super) async fn resend(
        &self,
        action: &ActionName,
        page: &mut AuditPage,
    ) -> Result<(), Halt> {
        let instance = &self.likes.instance;
        for spec in instance.sinks.iter().filter(|spec| spec.action == *action) {
            let sink = instance.ledger.sink(spec).await?;
            if sink.ours == Some(true) {
                instance.ledger.set_owner(&sink, true).await?;
                let note = format!("{}: every count is being sent again", spec.name());
                page.notes.push(note);
            }
        }
        Ok(())
    }
}
