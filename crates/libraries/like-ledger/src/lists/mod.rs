//! Lists, users' totals and rankings. A list is the users of an item, or the items of a user, in
//! order of time.
//!
//! A page starts after a time and an id. So it costs the same at any depth, and it does not matter if
//! edges share a time or come and go between pages.
//!
//! A list may be filtered to the ids that a second side has too. If the second side is the smaller
//! one, each of its ids is looked up in the list. Otherwise the query walks the list. Either way a
//! page looks up at most [`MAX_LOOKUPS`] edges. A walk that reaches that limit returns a short page.

mod batches;
mod cursor;
mod plain;
mod rankings;
mod reader;
mod totals;

use chrono::{DateTime, Utc};
use like_core::{ActionName, Item};
use like_events::Id;
use sqlx::{AssertSqlSafe, query_as, query_scalar};

use crate::{Result, Transaction, values::stored_id};
pub use reader::{ListReader, ListReaderShare};

const MAX_LOOKUPS: i64 = 10_000;

/// The edges that share one end, as the ids at their other end.
#[derive(Clone, Debug)]
pub enum Side {
    UsersOf(Item),
    ItemsOf(Id, ActionName),
}

#[derive(Clone, Debug)]
pub struct List {
    pub side: Side,
    /// Keeps only the ids that this side has too.
    pub also_in: Option<Side>,
    pub oldest_first: bool,
}

/// An entry of a list, and a place in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ListEntry {
    pub id: Id,
    pub at: DateTime<Utc>,
}

#[derive(Debug, Default)]
pub struct Page {
    pub entries: Vec<ListEntry>,
    /// Where the next page starts, unless this is the last.
    pub next: Option<ListEntry>,
}

impl Side {
    fn key(&self) -> (&ActionName, &Id) {
        match self {
            Self::UsersOf(item) => (&item.action, &item.id),
            Self::ItemsOf(user, action) => (action, user),
        }
    }

    /// The column that its edges share, and the one that it lists.
    fn columns(&self) -> (&'static str, &'static str) {
        match self {
            Self::UsersOf(_) => ("item", "user_id"),
            Self::ItemsOf(..) => ("user_id", "item"),
        }
    }

    /// Counts its edges, up to a limit.
    async fn size(&self, tx: &mut Transaction, limit: i64) -> Result<i64> {
        let (action, id) = self.key();
        let sql = include_str!("size.sql").replace("$KEY", self.columns().0);
        let count = query_scalar(AssertSqlSafe(sql)).bind(action.number());
        let count = count.bind(id.as_str()).bind(limit);
        Ok(count.fetch_one(tx.sql()).await?)
    }
}

/// An id, its time, whether the list keeps it, and whether a walk reached its limit there.
type Row = (String, DateTime<Utc>, bool, bool);

impl List {
    /// Fills in a query's column names and direction. No caller's text gets in.
    fn sql(&self, other: &Side, template: &str) -> String {
        let (key, listed) = self.side.columns();
        let (also_key, also_listed) = other.columns();
        let (order, after, edge) = match self.oldest_first {
            true => ("ASC", ">", "'-infinity'"),
            false => ("DESC", "<", "'infinity'"),
        };
        let words = [
            ("$KEY", key),
            ("$LISTED", listed),
            ("$ALSO_KEY", also_key),
            ("$ALSO_LISTED", also_listed),
            ("$ORDER", order),
            ("$AFTER", after),
            ("$BEGINNING", edge),
        ];
        (words.iter()).fold(template.into(), |sql, (name, word)| sql.replace(name, word))
    }

    async fn joined_rows(
        &self,
        tx: &mut Transaction,
        other: &Side,
        after: Option<&ListEntry>,
        rows: usize,
    ) -> Result<Vec<Row>> {
        let ((action, id), (other_action, other_id)) = (self.side.key(), other.key());
        let others = other.size(tx, MAX_LOOKUPS + 1).await?;
        let plan = match others <= MAX_LOOKUPS && self.side.size(tx, others + 1).await? > others {
            true => include_str!("look_up.sql"),
            false => include_str!("walk.sql"),
        };
        let read = query_as(AssertSqlSafe(self.sql(other, plan)))
            .bind(action.number())
            .bind(id.as_str())
            .bind(after.map(|place| place.at))
            .bind(after.map_or("", |place| place.id.as_str()))
            .bind(rows as i64)
            .bind(other_action.number())
            .bind(other_id.as_str())
            .bind(MAX_LOOKUPS);
        Ok(read.fetch_all(tx.sql()).await?)
    }
}

impl ListReader {
    /// Up to `limit` entries after a place. A list with a second side may give fewer, even none,
    /// and still have a next page.
    pub async fn page(&self, list: &List, after: Option<&ListEntry>, limit: usize) -> Result<Page> {
        // One extra row shows whether there is a next page.
        let rows = match &list.also_in {
            None => self.plain_rows(list, after, limit + 1).await?,
            Some(other) => {
                let rows =
                    self.read(async |tx| list.joined_rows(tx, other, after, limit + 1).await);
                rows.await?
            }
        };
        let mut page = Page::default();
        for (id, at, kept, is_at_limit) in rows {
            if kept && page.entries.len() == limit {
                page.next = page.entries.last().cloned();
                break;
            }
            let id = stored_id(&id)?;
            let listed = ListEntry { id, at };
            page.next = is_at_limit.then(|| listed.clone());
            page.entries.extend(kept.then_some(listed));
        }
        Ok(page)
    }
}
