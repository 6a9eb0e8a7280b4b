//! Reads items as the ledger has them, to answer requests, to load cold items and to export.

mod export;
mod pages;

use std::collections::BTreeSet;

use like_core::{ActionName, Item, Version};
use like_events::Id;
use sqlx::query;

use crate::{
    LedgerError, Pool, Result,
    database::{Query, SHORT},
    values::{array, column, lines},
};
pub use export::{Export, ExportedRow};
pub use pages::ItemPage;

const NO_PARTITION: LedgerError = LedgerError::Corrupt("no such partition");

/// What to read about one item.
#[derive(Clone, Copy, Debug)]
pub struct ItemQuery<'a> {
    pub item: &'a Item,
    pub is_tally: bool,
    /// A user to look for in the set.
    pub user: Option<&'a Id>,
    /// Also read the whole set, if it is no larger than this.
    pub set_up_to: Option<i64>,
}

/// Items as they stood at one position of their partition.
#[derive(Debug)]
pub struct Snapshot {
    pub epoch: Version,
    pub position: Version,
    /// In the order asked.
    pub items: Vec<StoredItem>,
}

#[derive(Debug)]
pub struct StoredItem {
    pub count: i64,
    /// The version of the item's last change, or 0.
    pub version: Version,
    /// The size of its set. A tally's keys are counted only up to one more than `set_up_to`.
    pub size: i64,
    /// Whether the user who was asked about is in the set.
    pub active: bool,
    /// The whole set, if it was asked for and is within the limits.
    pub members: Option<Members>,
}

/// When some edges were last written, at one position of their partition.
#[derive(Debug)]
pub struct LastWriteTimes {
    pub epoch: Version,
    pub position: Version,
    /// In the order asked, in microseconds since 1970.
    pub times: Vec<Option<i64>>,
    /// For each edge, the signed time of its last write that was dated ahead.
    pub dated_ahead: Vec<Option<i64>>,
}

/// User ids, one on each line. For a tally, each key takes two lines: its expiry, then the key.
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

/// Reads items' counts and sets.
#[derive(Clone)]
pub struct ItemStore(pub(crate) Pool);

impl ItemStore {
    /// Reads items of one partition in one statement. If the sets that were asked for have more
    /// than `total_members` members in all, only the smallest are returned.
    pub async fn snapshot(
        &self,
        partition: u16,
        wanted: &[ItemQuery<'_>],
        total_members: i64,
    ) -> Result<Snapshot> {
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
        let mut rows: Vec<Row> = self.0.call(&call).await?;
        rows.sort_unstable_by_key(|row| row.0);
        let &(_, epoch, position, ..) = rows.first().ok_or(NO_PARTITION)?;
        let item = |(.., count, version, size, active, members): Row| StoredItem {
            count,
            version,
            size,
            active,
            members: members.map(Members),
        };
        Ok(Snapshot {
            epoch,
            position,
            items: rows.into_iter().map(item).collect(),
        })
    }

    /// Reads when edges of one partition were last written, in one statement.
    pub async fn last_write_times(
        &self,
        partition: u16,
        edges: &[(&ActionName, &Id, Option<&Id>)],
    ) -> Result<LastWriteTimes> {
        let edges = edge_arguments(edges.iter().copied());
        let call = format!("last_writes({partition}, {edges})");
        let (epoch, position, times, dated_ahead): (_, _, Vec<i64>, Vec<i64>) =
            self.0.call(&call).await?.pop().ok_or(NO_PARTITION)?;
        Ok(LastWriteTimes {
            epoch,
            position,
            times: column(&times, |&at| (at >= 0).then_some(at)),
            dated_ahead: column(&dated_ahead, |&at| (at != 0).then_some(at)),
        })
    }

    /// How many live keys a tally has.
    pub async fn count_tally_keys(&self, tally: &Item) -> Result<i64> {
        let count = on_item(include_str!("count_tally_keys.sql"), tally);
        self.0.fetch_one(count).await.map(|(count,)| count)
    }

    /// The page of a tally's keys that follows the page `before`. The last page is empty.
    ///
    /// The pages are consistent if the tally's version is the same before and after reading them.
    pub async fn tally_keys(&self, tally: &Item, before: &Members, limit: i64) -> Result<Members> {
        let mut before = before.0.rsplit('\n');
        let (after, expires) = (before.next().unwrap_or_default(), before.next());
        let page = on_item(include_str!("tally_keys.sql"), tally).bind(after);
        let read = self.0.fetch_one(page.bind(limit).bind(expires));
        let (keys,): (Option<String>,) = self.0.within(SHORT, read).await?;
        Ok(Members(keys.unwrap_or_default()))
    }

    /// The members of a toggle's set whose ids come after `after`, in order.
    pub async fn members(
        &self,
        partition: u16,
        item: &Item,
        after: &str,
        limit: i64,
    ) -> Result<MemberPage> {
        let page = on_item(include_str!("members.sql"), item).bind(after);
        let page = page.bind(limit).bind(i32::from(partition));
        let (epoch, position, members) = self.0.within(SHORT, self.0.fetch_one(page)).await?;
        Ok(MemberPage {
            epoch,
            position,
            members: Members(members),
        })
    }
}

/// A statement whose first parameters are an item's action and id.
fn on_item(sql: &'static str, item: &Item) -> Query {
    query(sql).bind(item.action.number()).bind(item.id.as_str())
}

/// The actions, items and users of edges, as three arguments of a function call.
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
