//! What a job finds of its users or items, a page at a time.

use like_core::{ActionName, Item, Version};
use like_events::Id;
use like_wire::JobType;
use sqlx::{Row, postgres::PgRow, query};

use crate::{
    Job, Ledger, LedgerError,
    ids::{keys, texts},
};

/// An edge, a user whom a tally remembers, or a tally's total.
#[derive(Clone, Debug)]
pub struct Trace {
    pub item: Item,
    /// `None` for a total.
    pub user: Option<Id>,
    /// The edge's time, or when the tally would forget the user, in microseconds since 1970.
    pub at: Option<i64>,
}

#[derive(Debug)]
pub struct Listing {
    /// Each partition's position at the moment of the listing.
    pub positions: Vec<Version>,
    pub traces: Vec<Trace>,
}

impl Listing {
    /// Whether it has every write through these versions. After a failover of Postgres it may not,
    /// although the ledger was seen to have them.
    pub fn has_reached(&self, heads: &[Version]) -> bool {
        (self.positions.iter().zip(heads)).all(|(position, head)| position >= head)
    }

    /// Reads positions, and then arrays of action names, items, users and times.
    pub(super) fn read(row: &PgRow) -> Result<Self, LedgerError> {
        let (actions, items): (Vec<String>, Vec<String>) = (row.try_get(1)?, row.try_get(2)?);
        let (users, times): (Vec<Option<String>>, Vec<Option<i64>>) =
            (row.try_get(3)?, row.try_get(4)?);
        let trace = |(((action, item), user), at): (((String, String), Option<String>), _)| {
            let item = Item {
                action: ActionName::parse(&action)?,
                id: item.parse().ok()?,
            };
            let user = user.map(|user| user.parse()).transpose().ok()?;
            Some(Trace { item, user, at })
        };
        let traces = actions.into_iter().zip(items).zip(users).zip(times);
        let traces: Option<_> = traces.map(trace).collect();
        Ok(Self {
            positions: row.try_get(0)?,
            traces: traces.ok_or(LedgerError::Corrupt("an edge that is not of ids"))?,
        })
    }
}

impl Ledger {
    /// Lists what the job has to write: always from the start, since what it has dealt with is no
    /// longer there.
    pub async fn listing(&self, job: &Job, limit: usize) -> Result<Listing, LedgerError> {
        use JobType::*;
        let edges = matches!(job.job_type, EraseUsers | SuspendUsers);
        let suspended = matches!(job.job_type, EraseUsers | RestoreUsers);
        let kind = matches!(job.job_type, EraseUsers | EraseItems).then(|| job.item_kind());
        let list = query(include_str!("listing.sql")).bind(texts(&job.ids));
        let list = list.bind(edges).bind(suspended).bind(limit as i64);
        let list = list.bind(kind);
        Listing::read(
            &self
                .batch_of_step(async |to| list.fetch_one(to).await)
                .await?,
        )
    }

    /// Lists where tallies remember a job's users, among the `scanned` keys that start at `from`.
    /// Returns where the next part starts, if there is one.
    pub async fn remembered(
        &self,
        job: &Job,
        from: i64,
        scanned: usize,
        limit: usize,
    ) -> Result<(Listing, Option<i64>), LedgerError> {
        let list = query(include_str!("remembered.sql")).bind(texts(&job.ids));
        let list = list.bind(from).bind(scanned as i64).bind(limit as i64);
        let (actions, items) = keys(&job.left_out);
        let list = list.bind(actions).bind(items);
        let row = self
            .batch_of_step(async |to| list.fetch_one(to).await)
            .await?;
        Ok((Listing::read(&row)?, row.try_get(5)?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_is_whole_only_if_no_partition_is_behind_its_head() {
        let listing = Listing {
            positions: vec![10, 20],
            traces: Vec::new(),
        };
        assert!(listing.has_reached(&[10, 19]));
        assert!(!listing.has_reached(&[11, 20]));
        assert!(!listing.has_reached(&[9, 21]));
    }
}
