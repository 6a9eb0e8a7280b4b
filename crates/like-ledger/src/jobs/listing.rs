//! What a job finds of its users or items, a page at a time.

use like_events::Id;
use like_log::{ActionName, Item, Version};
use sqlx::{Row, postgres::PgRow, query};

use crate::{Job, Ledger, LedgerError};

/// What to list of a job's ids.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sought<'a> {
    /// Of users: their edges, their suspended edges, and where tallies remember them.
    pub edges: bool,
    pub suspended: bool,
    pub remembered: bool,
    /// Of items of this kind: every edge, suspended or not, and each tally's total.
    pub kind: Option<&'a str>,
}

#[derive(Clone, Debug)]
pub enum Trace {
    /// With its time in microseconds since 1970.
    Edge(Item, Id, i64),
    Remembered(Item, Id),
    Total(Item),
}

#[derive(Debug)]
pub struct Listing {
    /// Each partition's position at the moment of the listing.
    pub positions: Vec<Version>,
    pub traces: Vec<Trace>,
}

impl Listing {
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
            Some(match (user, at) {
                (Some(user), Some(at)) => Trace::Edge(item, user.parse().ok()?, at),
                (Some(user), None) => Trace::Remembered(item, user.parse().ok()?),
                (None, _) => Trace::Total(item),
            })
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
    /// Lists from the start each time: what a job has dealt with is no longer there.
    pub async fn listing(
        &self,
        job: &Job,
        sought: Sought<'_>,
        limit: usize,
    ) -> Result<Listing, LedgerError> {
        let list = query(include_str!("listing.sql")).bind(job.id_texts());
        let list = list
            .bind(sought.edges)
            .bind(sought.suspended)
            .bind(sought.remembered);
        let tallies: Vec<_> = self.tallies.iter().map(ActionName::number).collect();
        let list = list.bind(sought.kind).bind(tallies).bind(limit as i64);
        Listing::read(&self.alone(async |to| list.fetch_one(to).await).await?)
    }
}
