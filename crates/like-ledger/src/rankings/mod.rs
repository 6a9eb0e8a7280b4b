//! Rankings: the items with the highest counts, over all time or within a window.
//!
//! A window is the sum of a few dozen buckets, each indexed by count. The threshold algorithm finds
//! the top without reading them whole: take the leaders of each bucket, and sum those exactly. No
//! other item can have more than the sum of each bucket's last leader, so the answer stands once
//! its last entry beats that. Otherwise look deeper, and in the end sum everything.

mod buckets;
mod switch;
mod upkeep;

use std::{cmp::Reverse, time::Duration};

use like_events::Id;
use like_log::ActionName;
use sqlx::{PgConnection, Postgres, postgres::PgArguments, query::QueryAs, query_as};

pub use buckets::{LONGEST_WINDOW, SHORTEST_WINDOW};
pub(crate) use switch::turn_on;
pub(crate) use upkeep::{expire, keep_up, recount};

use crate::{LedgerError, Reader};
use buckets::Run;

/// Past this many leaders, summing each by itself is no quicker than summing everything.
const MOST_LEADERS: i64 = 20_000;

impl Reader {
    /// The first `limit` items with their counts, ties in the order of their ids' bytes.
    /// `None` if the ledger does not rank the action.
    pub async fn ranking(
        &self,
        action: &ActionName,
        window: Option<Duration>,
        limit: usize,
    ) -> Result<Option<Vec<(Id, i64)>>, LedgerError> {
        let read = async |connection: &mut PgConnection| {
            let now = "SELECT (extract(epoch FROM now()) * 1000000)::bigint FROM actions \
                       WHERE id = $1 AND ranked";
            let now = query_as(now).bind(action.number());
            let Some((now,)) = now.fetch_optional(&mut *connection).await? else {
                return Ok(None);
            };
            let ranking = Ranking {
                action: action.number(),
                runs: buckets::cover(window, buckets::minute(now)),
                limit: limit as i64,
            };
            ranking.top(connection).await.map(Some)
        };
        let entry = |(item, count): (String, i64)| match item.parse() {
            Ok(item) => Ok((item, count)),
            Err(_) => Err(LedgerError::Corrupt("an item that is not an id")),
        };
        let top = self.read(read).await?;
        top.map(|top| top.into_iter().map(entry).collect())
            .transpose()
    }
}

struct Ranking {
    action: i32,
    runs: Vec<Run>,
    limit: i64,
}

impl Ranking {
    async fn top(&self, connection: &mut PgConnection) -> sqlx::Result<Vec<(String, i64)>> {
        let buckets: i64 = self.runs.iter().map(|run| run.buckets()).sum();
        let mut depth = if buckets == 1 { 1 } else { 2 } * self.limit;
        loop {
            let leaders = self.query(include_str!("leaders.sql")).bind(depth);
            let rows: Vec<(String, i64, i64, String)> = leaders.fetch_all(&mut *connection).await?;
            // An item that is no leader reaches the threshold only by tying with each last leader,
            // and then its id comes after all of theirs.
            let stands = rows.last().is_none_or(|(item, count, threshold, last_id)| {
                (Reverse(count), item) <= (Reverse(threshold), last_id)
            });
            if stands {
                return Ok(rows.into_iter().map(|row| (row.0, row.1)).collect());
            }
            depth *= 4;
            if depth * buckets > MOST_LEADERS {
                let everything = self.query(include_str!("everything.sql"));
                return everything.fetch_all(connection).await;
            }
        }
    }

    fn query<Row>(&self, sql: &'static str) -> QueryAs<'static, Postgres, Row, PgArguments>
    where
        Row: for<'r> sqlx::FromRow<'r, sqlx::postgres::PgRow>,
    {
        let column = |field: fn(&Run) -> i32| self.runs.iter().map(field).collect::<Vec<_>>();
        query_as(sql)
            .bind(self.action)
            .bind(column(|run| run.span))
            .bind(column(|run| run.first))
            .bind(column(|run| run.last))
            .bind(self.limit)
    }
}
