//! What a repair changes besides the columns: it accepts a loss, corrects counts and sets, and has
//! every count sent again.

use like_core::{ActionName, Item};
use like_ledger::Owner;

use super::{
    cursor::Cursor,
    page::{Page, VerifyError},
};

const ROUNDS: usize = 3;

impl Page<'_> {
    /// If the ledger has lost writes of this partition, makes it continue with what the outbox
    /// still holds.
    ///
    /// Subscribers may hold counts for items that the ledger no longer knows. The resident ones are
    /// first recorded in the ledger, so that the resend publishes a zero for them.
    pub async fn accept_loss(&mut self, partition: u16) -> Result<(), VerifyError> {
        let Some((mut sets, trimmed)) = self.engine.lost_sets(partition).await? else {
            self.cursor = Cursor::default();
            return Ok(());
        };
        let listed = self.scan(&mut sets).await?;
        let counted = listed.iter().filter(|one| one.counted);
        let items = Vec::from_iter(counted.map(|one| &one.item));
        self.ledger.audit.mark_dirty(&items).await?;
        if self.cursor.is_over() {
            (self
                .ledger
                .partitions
                .skip_lost_writes(partition, sets.epoch, trimmed))
            .await?;
            tracing::warn!("partition {partition}: an operator has accepted the ledger's loss");
            let note = format!("partition {partition}: the loss is accepted");
            self.report.notes.push(note);
        }
        Ok(())
    }

    /// In a repair, corrects the items that this page has found to be wrong.
    ///
    /// A wrong count and a wrong set cause each other: a write logs the size of the set, and a load
    /// trusts the count. So the two are corrected in turn until a recount changes nothing.
    pub async fn repair(&mut self, items: &[&Item]) -> Result<(), VerifyError> {
        if !self.options.repair || items.is_empty() {
            return Ok(());
        }
        self.ledger.audit.recount(items).await?;
        for _ in 0..ROUNDS {
            if !self.engine.invalidate(items).await? {
                break;
            }
            if !self.ledger.audit.recount(items).await? {
                (self.report.differences.iter_mut()).for_each(|one| one.mended = true);
                return Ok(());
            }
        }
        self.report.problems.push(
            "some items are not mended, because the ledger does not have their last change, and \
             writes to them wait until it does. Check that counter-consumer runs, and repair again"
                .into(),
        );
        Ok(())
    }

    pub async fn resend(&mut self, action: &ActionName) -> Result<(), VerifyError> {
        for spec in (self.engine.sinks.iter()).filter(|spec| spec.action == *action) {
            let sink = self.ledger.sinks.find(spec).await?;
            if sink.owner() == Owner::Service {
                // Setting the owner starts a resend, even if the owner stays the same.
                self.ledger.sinks.set_owner(&sink, Owner::Service).await?;
                let note = format!("{}: every count is being sent again", spec.name());
                self.report.notes.push(note);
            }
        }
        Ok(())
    }
}
