//! Lists the edges of a job's users or items, a page at a time.

use like_core::{Item, JobType, Version};
use like_events::Id;
use sqlx::{FromRow, Row, postgres::PgRow, query};

use super::{Job, JobStore, run_batch};
use crate::{
    Result,
    partitions::have_reached,
    values::{keys, stored_id, stored_item, texts},
};

/// An edge, a tally's key for a user, or a tally's total.
#[derive(Clone, Debug)]
pub struct ListedEdge {
    pub item: Item,
    /// `None` for a total.
    pub user: Option<Id>,
    /// The edge's time or the key's expiry, in microseconds since 1970.
    pub at: Option<i64>,
}

#[derive(Debug)]
pub struct EdgeListing {
    /// Each partition's position at the time of the listing.
    pub positions: Vec<Version>,
    pub edges: Vec<ListedEdge>,
}

impl EdgeListing {
    /// Whether the listing includes every write up to these versions. After a failover of Postgres
    /// it may not, even if the ledger was seen to have them earlier.
    pub fn has_reached(&self, heads: &[Version]) -> bool {
        have_reached(&self.positions, heads)
    }

    /// The row starts with five arrays: positions, action names, items, users and times.
    pub(super) fn read(row: &PgRow) -> Result<Self> {
        type Texts = Vec<String>;
        type Arrays = (
            Vec<i64>,
            Texts,
            Texts,
            Vec<Option<String>>,
            Vec<Option<i64>>,
        );
        let (positions, actions, items, users, times) = Arrays::from_row(row)?;
        let mut edges = Vec::new();
        for (((action, item), user), at) in actions.iter().zip(items).zip(users).zip(times) {
            let item = stored_item(action, &item)?;
            let user = user.as_deref().map(stored_id).transpose()?;
            edges.push(ListedEdge { item, user, at });
        }
        Ok(Self { positions, edges })
    }
}

impl JobStore {
    /// Lists what the job has to write. It needs no cursor, because each write removes its row.
    pub async fn list_edges(&self, job: &Job, limit: usize) -> Result<EdgeListing> {
        use JobType::*;
        let edges = matches!(job.job_type, EraseUsers | SuspendUsers);
        let suspended = matches!(job.job_type, EraseUsers | RestoreUsers);
        let kind = matches!(job.job_type, EraseUsers | EraseItems).then(|| job.item_kind());
        let list = query(include_str!("list_edges.sql")).bind(texts(&job.ids));
        let list = list.bind(edges).bind(suspended).bind(limit as i64);
        EdgeListing::read(&run_batch(&self.0, list.bind(kind)).await?)
    }

    /// Lists the tally keys of a job's users, among the first `scanned` keys that expire at `from` or
    /// later. It also returns where the next scan starts, unless this was the last.
    pub async fn list_tally_keys(
        &self,
        job: &Job,
        from: i64,
        scanned: usize,
        limit: usize,
    ) -> Result<(EdgeListing, Option<i64>)> {
        let list = query(include_str!("list_tally_keys.sql")).bind(texts(&job.ids));
        let list = list.bind(from).bind(scanned as i64).bind(limit as i64);
        let (actions, items) = keys(&job.left_out);
        let row = run_batch(&self.0, list.bind(actions).bind(items)).await?;
        Ok((EdgeListing::read(&row)?, row.try_get(5)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_whole_only_if_no_partition_is_behind_its_head() {
        let listing = EdgeListing {
            positions: vec![10, 20],
            edges: Vec::new(),
        };
        assert!(listing.has_reached(&[10, 19]));
        assert!(!listing.has_reached(&[11, 20]));
        assert!(!listing.has_reached(&[9, 21]));
        assert!(!listing.has_reached(&[10, 20, 0]));
    }
}
