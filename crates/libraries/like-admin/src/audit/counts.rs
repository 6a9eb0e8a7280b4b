//! The ledger's counts against its edges. They commit together, so one reading settles it.

use std::time::Duration;

use like_core::{ActionName, Item};
use like_ledger::BatchSize;
use like_wire::{AuditPage, Place};

use super::{Audit, Halt, ITEMS, Walk, difference, walk::Extent};

/// These are only counted, in the index, so a page takes many.
static EDGES: BatchSize = BatchSize::new(200_000, 200_000, Duration::from_secs(5));

impl Audit<'_> {
    pub(super) async fn counts(
        &self,
        action: &ActionName,
        walk: &mut Walk,
        page: &mut AuditPage,
    ) -> Result<(), Halt> {
        let ledger = &self.likes.instance.ledger;
        if walk.queue.is_empty() {
            let after = walk.after.as_deref().unwrap_or_default();
            let ids = ledger.items_after(action, after, ITEMS).await?;
            walk.after = ids.get(ITEMS - 1).map(ToString::to_string);
            let item = |id| Item {
                action: action.clone(),
                id,
            };
            walk.queue = ids.into_iter().map(item).collect();
        }
        let limit = EDGES.get();
        let read = walk.read(ledger, limit as i64, None);
        let (_, parts) = EDGES.measure(limit, read).await?;
        let mut wrong = Vec::new();
        for part in parts.iter().filter(|part| part.extent != Extent::More) {
            let Some(edges) = part.edges() else {
                page.changing += 1;
                continue;
            };
            page.compared += 1;
            let count = part.counted.count;
            if count != edges {
                let detail = format!("the ledger's count is {count}, but it has {edges} edges");
                let difference = difference(&part.item, Place::Ledger, count, edges, detail);
                page.differences.push(difference);
                wrong.push(&part.item);
            }
        }
        self.mend(&wrong, page).await
    }
}
