//! Lists every item that the ledger has a count for, a page at a time.

use like_core::{ActionName, Version};
use sqlx::query;

use super::ItemStore;
use crate::{LedgerError, Result};

/// The smallest size of a row of `counts`.
const ROW_BYTES: i64 = 56;

/// The default value stands for the place before the first page.
#[derive(Debug, Default)]
pub struct ItemPage {
    /// Each partition's epoch and position when the page was read.
    pub partitions: Vec<(Version, Version)>,
    /// The ids of each action, one on each line.
    actions: Vec<(ActionName, String)>,
}

impl ItemPage {
    pub fn items(&self) -> impl Iterator<Item = (&ActionName, &str)> {
        (self.actions.iter()).flat_map(|(action, ids)| ids.split('\n').map(move |id| (action, id)))
    }
}

impl ItemStore {
    /// An upper estimate of the number of items, from the table's size. It needs no statistics.
    pub async fn estimate_count(&self) -> Result<usize> {
        let size = query("SELECT pg_relation_size('counts')");
        let (bytes,): (i64,) = self.0.fetch_one(size).await?;
        Ok((bytes / ROW_BYTES) as usize)
    }

    /// The page that follows `before`. The last page has no items.
    pub async fn page_after(&self, before: &ItemPage, limit: usize) -> Result<ItemPage> {
        type Row = (Vec<i64>, Vec<i64>, Option<String>, Option<String>);
        let last = before.actions.last();
        let last_id = last.and_then(|(_, ids)| ids.split('\n').max());
        let read = query(include_str!("page.sql"))
            .bind(last.map_or(-1, |(action, _)| action.number()))
            .bind(last_id.unwrap_or_default())
            .bind(limit as i64);
        let mut page = ItemPage::default();
        for (epochs, positions, name, ids) in self.0.fetch_all::<Row>(read).await? {
            page.partitions = epochs.into_iter().zip(positions).collect();
            if let Some(ids) = ids {
                let action = name.as_deref().and_then(ActionName::parse);
                let action = action.ok_or(LedgerError::Corrupt("a count of no known action"))?;
                page.actions.push((action, ids));
            }
        }
        Ok(page)
    }
}
