//! Reads of items as the ledger has them, for answering and for loading cold items.

mod roll;

use std::collections::BTreeSet;

use like_core::{ActionName, Item, Version};
use like_events::Id;
use sqlx::{query_as, query_scalar};

pub use self::roll::Roll;
use crate::{
    Ledger, LedgerError,
    calls::{array, lines},
    database::PROMPT,
};

#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    pub item: &'a Item,
    pub is_tally: bool,
    /// A user to look for in the set.
    pub user: Option<&'a Id>,
    /// The set is wanted too, if it is no larger than this.
    pub set_up_to: Option<i64>,
}

/// Items as they stood at one position of their partition.
#[derive(Debug)]
pub struct Snapshot {
    pub epoch: Version,
    pub position: Version,
    /// In the order asked.
    pub items: Vec<Stored>,
}

#[derive(Debug)]
pub struct Stored {
    pub count: i64,
    /// The version of the item's last change, or 0.
    pub version: Version,
    /// The size of its set. A tally's keys are counted only to just past the size that was wanted.
    pub size: i64,
    /// Whether the user who was asked about is in the set.
    pub active: bool,
    /// The whole set, if it was asked for and is within the limits.
    pub members: Option<Members>,
}

/// When some edges were last written, at one position of their partition.
#[derive(Debug)]
pub struct LastTimes {
    pub epoch: Version,
    pub position: Version,
    /// In the order asked, in microseconds since 1970.
    pub times: Vec<Option<i64>>,
    /// For each edge, the signed time of its last write that was dated ahead.
    pub dated_ahead: Vec<Option<i64>>,
}

/// User ids, one on each line. For a tally, the expiry and then the key of each thing that it
/// remembers.
#[derive(Debug, Default)]
pub struct Members(pub(crate) String);

impl Members {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_terminator('\n')
    }

    pub fn last(&self) -> Option<&str> {
        self.0.split_terminator('\n').next_back()
    }

    pub fn mean_length(&self) -> usize {
        self.iter().map(str::len).sum::<usize>() / self.iter().count().max(1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// Some of a set's members, at one position of its partition.
#[derive(Debug)]
pub struct MemberPage {
    pub epoch: Version,
    pub position: Version,
    pub members: Members,
}

impl Ledger {
    /// Reads items of one partition in one statement. Of the sets that are wanted it carries the
    /// smallest, up to `total_members`.
    pub async fn snapshot(
        &self,
        partition: u16,
        wanted: &[Wanted<'_>],
        total_members: i64,
    ) -> Result<Snapshot, LedgerError> {
        type Row = (i64, i64, i64, i64, i64, i64, bool, Option<String>);
        let edges = (wanted.iter()).map(|w| (&w.item.action, &w.item.id, w.user));
        let tallies = wanted.iter().filter(|wanted| wanted.is_tally);
        let tallies = BTreeSet::from_iter(tallies.map(|wanted| &wanted.item.action));
        let call = format!(
            "snapshot({partition}, {}, {}, {}, {total_members})",
            edge_arguments(edges),
            array(wanted.iter().map(|wanted| wanted.set_up_to.unwrap_or(-1))),
            array(tallies.into_iter().map(ActionName::number)),
        );
        let mut rows: Vec<Row> = self.call(&call).await?;
        rows.sort_unstable_by_key(|row| row.0);
        let &(_, epoch, position, ..) = rows
            .first()
            .ok_or(LedgerError::Corrupt("no such partition"))?;
        let items = rows
            .into_iter()
            .map(|(_, _, _, count, version, size, active, members)| Stored {
                count,
                version,
                size,
                active,
                members: members.map(Members),
            });
        Ok(Snapshot {
            epoch,
            position,
            items: items.collect(),
        })
    }

    /// Reads when edges of one partition were last written, in one statement.
    pub async fn last_times(
        &self,
        partition: u16,
        edges: &[(&ActionName, &Id, Option<&Id>)],
    ) -> Result<LastTimes, LedgerError> {
        let edges = edge_arguments(edges.iter().copied());
        let row = self
            .call(&format!("last_writes({partition}, {edges})"))
            .await?
            .pop();
        let (epoch, position, times, dated_ahead): (_, _, Vec<i64>, Vec<i64>) =
            row.ok_or(LedgerError::Corrupt("no such partition"))?;
        Ok(LastTimes {
            epoch,
            position,
            times: times
                .into_iter()
                .map(|at| (at >= 0).then_some(at))
                .collect(),
            dated_ahead: dated_ahead
                .into_iter()
                .map(|at| (at != 0).then_some(at))
                .collect(),
        })
    }

    /// How many keys a tally remembers.
    pub async fn keys_of(&self, tally: &Item) -> Result<i64, LedgerError> {
        let count = "SELECT count(*) FROM tally_keys WHERE (action, item) = ($1, $2) AND expires > tally_horizon()";
        let count = query_scalar(count)
            .bind(tally.action.number())
            .bind(tally.id.as_str());
        self.alone(async |to| count.fetch_one(to).await).await
    }

    /// The next page of a tally's keys, after the page before it. The last one is empty.
    ///
    /// The pages belong together if the tally's version is the same before and after them.
    pub async fn tally_keys(
        &self,
        tally: &Item,
        before: &Members,
        limit: i64,
    ) -> Result<Members, LedgerError> {
        let mut before = before.0.rsplit('\n');
        let (after, expires) = (before.next().unwrap_or_default(), before.next());
        let page = query_scalar(include_str!("tally_keys.sql")).bind(tally.action.number());
        let page = page
            .bind(tally.id.as_str())
            .bind(after)
            .bind(limit)
            .bind(expires);
        let read = self.alone(async |to| page.fetch_one(to).await);
        let keys: Option<String> = self.database.within(PROMPT, read).await?;
        Ok(Members(keys.unwrap_or_default()))
    }

    /// The members of a toggle's set that follow a user, in the order of their ids.
    pub async fn members(
        &self,
        partition: u16,
        item: &Item,
        after: &str,
        limit: i64,
    ) -> Result<MemberPage, LedgerError> {
        let page = query_as(include_str!("members.sql")).bind(item.action.number());
        let page = page
            .bind(item.id.as_str())
            .bind(after)
            .bind(limit)
            .bind(i32::from(partition));
        let read = self.alone(async |to| page.fetch_one(to).await);
        let (epoch, position, members) = self.database.within(PROMPT, read).await?;
        Ok(MemberPage {
            epoch,
            position,
            members: Members(members),
        })
    }
}

/// Actions, items and users as arguments.
fn edge_arguments<'a>(
    edges: impl Iterator<Item = (&'a ActionName, &'a Id, Option<&'a Id>)> + Clone,
) -> String {
    format!(
        "{}, {}, {}",
        array(edges.clone().map(|(action, ..)| action.number())),
        lines(edges.clone().map(|(_, item, _)| item.as_str())),
        lines(edges.map(|(.., user)| user.map_or("", Id::as_str))),
    )
}
