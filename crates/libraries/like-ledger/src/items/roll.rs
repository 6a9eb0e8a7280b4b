//! Every item that the ledger has a count for, a page at a time.

use like_core::{ActionName, Version};
use sqlx::{query_as, query_scalar};

use crate::{Ledger, LedgerError};

/// The least that a row of `counts` takes.
const ROW_BYTES: i64 = 56;

/// One page. The default stands before the first.
#[derive(Debug, Default)]
pub struct Roll {
    /// Each partition's epoch and position when the page was read.
    pub partitions: Vec<(Version, Version)>,
    /// The ids of each action, one on each line.
    actions: Vec<(ActionName, String)>,
}

impl Roll {
    pub fn items(&self) -> impl Iterator<Item = (&ActionName, &str)> {
        (self.actions.iter()).flat_map(|(action, ids)| ids.split('\n').map(move |id| (action, id)))
    }
}

impl Ledger {
    /// About how many items there are, at most. It reads none of them, and needs no statistics.
    pub async fn most_items(&self) -> Result<usize, LedgerError> {
        let size = query_scalar("SELECT pg_relation_size('counts')");
        let bytes: i64 = self.alone(async |to| size.fetch_one(to).await).await?;
        Ok((bytes / ROW_BYTES) as usize)
    }

    /// The page that follows one. The last has no items.
    pub async fn roll_after(&self, before: &Roll, limit: usize) -> Result<Roll, LedgerError> {
        type Row = (Vec<i64>, Vec<i64>, Option<String>, Option<String>);
        let last = before.actions.last();
        let page = query_as(include_str!("roll.sql"))
            .bind(last.map_or(-1, |(action, _)| action.number()))
            .bind(
                last.and_then(|(_, ids)| ids.split('\n').max())
                    .unwrap_or_default(),
            )
            .bind(limit as i64);
        let rows: Vec<Row> = self.alone(async |to| page.fetch_all(to).await).await?;
        let mut roll = Roll::default();
        for (epochs, positions, name, ids) in rows {
            roll.partitions = epochs.into_iter().zip(positions).collect();
            if let Some(ids) = ids {
                let action = name.as_deref().and_then(ActionName::parse);
                let action = action.ok_or(LedgerError::Corrupt("a count of no known action"))?;
                roll.actions.push((action, ids));
            }
        }
        Ok(roll)
    }
}
