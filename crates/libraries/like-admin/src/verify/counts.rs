//! Compares the ledger's counts with its edges. They commit together, so one reading is enough.

use std::time::Duration;

use like_core::{ActionName, Item};
use like_ledger::BatchSize;
use like_wire::Place;

use super::{
    cursor::Extent,
    page::{ITEMS, Page, VerifyError, difference},
};

/// The edges are only counted in an index, so a page can take many.
static EDGES: BatchSize = BatchSize::new(200_000, 200_000, Duration::from_secs(5));

impl Page<'_> {
    pub async fn compare_counts(&mut self, action: &ActionName) -> Result<(), VerifyError> {
        if self.cursor.queue.is_empty() {
            let after = self.cursor.after.as_deref().unwrap_or_default();
            let ids = self.ledger.audit.items_after(action, after, ITEMS).await?;
            self.cursor.after = ids.get(ITEMS - 1).map(ToString::to_string);
            let item = |id| Item {
                action: action.clone(),
                id,
            };
            self.cursor.queue = ids.into_iter().map(item).collect();
        }
        let limit = EDGES.get();
        let read = self.cursor.read(&self.ledger.audit, limit as i64, None);
        let (_, parts) = EDGES.measure(limit, read).await?;
        let mut wrong = Vec::new();
        for part in parts.iter().filter(|part| part.extent != Extent::More) {
            let Some(edges) = part.edges() else {
                self.report.changing += 1;
                continue;
            };
            self.report.compared += 1;
            let count = part.counted.count;
            if count != edges {
                let detail = format!("the ledger's count is {count}, but it has {edges} edges");
                let difference = difference(&part.item, Place::Ledger, count, edges, detail);
                self.report.differences.push(difference);
                wrong.push(&part.item);
            }
        }
        self.repair(&wrong).await
    }
}
