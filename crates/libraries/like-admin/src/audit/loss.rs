//! Giving up the writes that the ledger has lost.

use std::time::Duration;

use like_engine::epoch::is_lost;
use like_wire::AuditPage;

use super::{Audit, Halt, Walk, sets::scan};

const LIMIT: Duration = Duration::from_secs(3);

impl Audit<'_> {
    /// If the partition is lost, has the ledger go on with what the outbox still holds.
    ///
    /// Subscribers may hold counts for items that the ledger no longer knows. Redis still names
    /// those that are resident, so they are put on record first, and the resend tells of their zero.
    pub(super) async fn accept_loss(
        &self,
        partition: u16,
        walk: &mut Walk,
        page: &mut AuditPage,
    ) -> Result<(), Halt> {
        let instance = &self.likes.instance;
        let store = instance.topology.find(partition).await?;
        let state = store.session().await?.tend(None).await?;
        let rows = instance.ledger.partitions(LIMIT).await?;
        let row = rows.get(usize::from(partition));
        if !row.is_some_and(|row| is_lost(&state, row)) {
            *walk = Walk::default();
            return Ok(());
        }
        let mut session = store.at(state.epoch).session().await?;
        let mut listed = scan(&mut session, state.epoch, walk).await?;
        listed.retain(|one| one.counted && self.actions.contains(&one.item.action));
        let items: Vec<_> = listed.iter().map(|one| &one.item).collect();
        instance.ledger.remember(&items).await?;
        if walk.is_over() {
            let ledger = &instance.ledger;
            (ledger.skip_lost_writes(partition, state.epoch, state.trimmed)).await?;
            tracing::warn!("partition {partition}: an operator has accepted the ledger's loss");
            let note = format!("partition {partition}: the loss is accepted");
            page.notes.push(note);
        }
        Ok(())
    }
}
