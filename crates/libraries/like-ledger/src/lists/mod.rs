//! Lists: the users of an item, or the items of a user, in order of time.
//!
//! A page starts after a time and an id, so it costs the same at any depth, and edges may share a
//! time or come and go between pages.
//!
//! A list may keep only the ids that are on a second side too. That join is driven from the second
//! side if it is the smaller one, and otherwise walks the list. Either way a page looks up at most
//! [`REACH`] edges: a walk that gets that far ends in a short page with a cursor.

mod cursor;
mod plain;

use chrono::{DateTime, Utc};
use like_core::{ActionName, Item};
use like_events::Id;
use sqlx::{AssertSqlSafe, PgConnection, query_as, query_scalar};

use crate::{LedgerError, Reader, batches::Batches, ids::stored_id};

const REACH: i64 = 10_000;

/// By the function that answers them.
pub(crate) type Pages = Batches<&'static str, plain::Asked, Vec<Row>>;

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
pub struct Listed {
    pub id: Id,
    pub at: DateTime<Utc>,
}

#[derive(Debug)]
pub struct Page {
    pub entries: Vec<Listed>,
    /// Where the next page starts, unless this is the last.
    pub next: Option<Listed>,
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
    pub(crate) async fn size(
        &self,
        connection: &mut PgConnection,
        limit: i64,
    ) -> sqlx::Result<i64> {
        let (action, id) = self.key();
        let sql = include_str!("size.sql").replace("$KEY", self.columns().0);
        let count = query_scalar(AssertSqlSafe(sql)).bind(action.number());
        let count = count.bind(id.as_str()).bind(limit);
        count.fetch_one(connection).await
    }
}

/// An id, its time, whether the list keeps it, and whether a walk's reach ends there.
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

    async fn plan(
        &self,
        connection: &mut PgConnection,
        other: &Side,
    ) -> sqlx::Result<&'static str> {
        let others = other.size(connection, REACH + 1).await?;
        if others <= REACH && self.side.size(connection, others + 1).await? > others {
            Ok(include_str!("gather.sql"))
        } else {
            Ok(include_str!("walk.sql"))
        }
    }

    async fn joined_rows(
        &self,
        connection: &mut PgConnection,
        other: &Side,
        after: Option<&Listed>,
        rows: usize,
    ) -> sqlx::Result<Vec<Row>> {
        let ((action, id), (other_action, other_id)) = (self.side.key(), other.key());
        let plan = self.plan(connection, other).await?;
        query_as(AssertSqlSafe(self.sql(other, plan)))
            .bind(action.number())
            .bind(id.as_str())
            .bind(after.map(|place| place.at))
            .bind(after.map_or("", |place| place.id.as_str()))
            .bind(rows as i64)
            .bind(other_action.number())
            .bind(other_id.as_str())
            .bind(REACH)
            .fetch_all(connection)
            .await
    }
}

impl Reader {
    /// Up to `limit` entries after a place. A list with a second side may give fewer, even none,
    /// and still have a next page.
    pub async fn page(
        &self,
        list: &List,
        after: Option<&Listed>,
        limit: usize,
    ) -> Result<Page, LedgerError> {
        // The one row more shows whether there is a next page.
        let rows = match &list.also_in {
            None => self.plain_rows(list, after, limit + 1).await?,
            Some(other) => {
                self.read(async |to| list.joined_rows(to, other, after, limit + 1).await)
                    .await?
            }
        };
        let mut page = Page {
            entries: Vec::new(),
            next: None,
        };
        for (id, at, kept, at_reach) in rows {
            if kept && page.entries.len() == limit {
                page.next = page.entries.last().cloned();
                break;
            }
            let id = stored_id(&id)?;
            let listed = Listed { id, at };
            page.next = at_reach.then(|| listed.clone());
            page.entries.extend(kept.then_some(listed));
        }
        Ok(page)
    }
}
