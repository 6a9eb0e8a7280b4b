//! Rankings: the items with the highest counts, over all time or within a window.
//!
//! A window is the sum of a few dozen buckets, each indexed by count. The threshold algorithm finds
//! the top without reading them whole. It takes the leaders of each bucket: no item can have more
//! outside them than the sum of each bucket's last leader. Once enough leaders beat that, the top is
//! among the leaders, and those that could be in it are summed exactly. Until then it looks deeper.

mod buckets;
mod switch;
mod upkeep;

use std::time::Duration;

use like_core::ActionName;
use like_events::Id;
use sqlx::{PgConnection, query_as};

pub use buckets::{LONGEST_WINDOW, SHORTEST_WINDOW};
pub(crate) use switch::turn_on;
pub(crate) use upkeep::{expire, keep_up, recount};

use crate::{LedgerError, Reader, batches::Batches, ids::stored_id};
use buckets::Run;

/// An action, a window and a number of items.
type Asked = (ActionName, Option<Duration>, usize);
type Top = Option<Vec<(Id, i64)>>;
/// Those who ask for the same ranking at once share one answer.
pub(crate) type Rankings = Batches<Asked, (), Top>;

impl Reader {
    /// The first `limit` items with their counts, ties in the order of their ids' bytes.
    /// `None` if the ledger does not rank the action.
    pub async fn ranking(
        &self,
        action: &ActionName,
        window: Option<Duration>,
        limit: usize,
    ) -> Result<Top, LedgerError> {
        let (reader, asked) = (self.clone(), (action.clone(), window, limit));
        let kind = asked.clone();
        let query = move |askers: Vec<()>| {
            let top = reader.clone().rank(asked.clone());
            async move { Ok(vec![top.await?; askers.len()]) }
        };
        self.shared.rankings.ask(kind, (), query).await
    }

    async fn rank(self, (action, window, limit): Asked) -> Result<Top, LedgerError> {
        let top = match window {
            None => {
                let call = format!("top_of_all_time({}, {limit})", action.number());
                self.call(&call).await?.pop()
            }
            Some(window) => {
                self.read(async |to| within(to, &action, window, limit).await)
                    .await?
            }
        };
        let entry = |(item, count): (String, i64)| Ok((stored_id(&item)?, count));
        top.map(|(items, counts)| items.into_iter().zip(counts).map(entry).collect())
            .transpose()
    }
}

async fn within(
    connection: &mut PgConnection,
    action: &ActionName,
    window: Duration,
    limit: usize,
) -> sqlx::Result<Option<(Vec<String>, Vec<i64>)>> {
    let now = "SELECT (extract(epoch FROM now()) * 1000000)::bigint FROM actions WHERE id = $1 AND ranked";
    let now = query_as(now).bind(action.number());
    let Some((now,)) = now.fetch_optional(&mut *connection).await? else {
        return Ok(None);
    };
    let runs = buckets::cover(window, buckets::minute(now));
    top(connection, action, &runs, limit as i64).await.map(Some)
}

async fn top(
    connection: &mut PgConnection,
    action: &ActionName,
    runs: &[Run],
    limit: i64,
) -> sqlx::Result<(Vec<String>, Vec<i64>)> {
    let column = |field: fn(&Run) -> i32| runs.iter().map(field).collect::<Vec<_>>();
    let mut depth = 2 * limit;
    // This ends at the latest when the depth passes the largest bucket.
    loop {
        let leaders = query_as(include_str!("leaders.sql"))
            .bind(action.number())
            .bind(column(|run| run.span))
            .bind(column(|run| run.first))
            .bind(column(|run| run.last))
            .bind(limit)
            .bind(depth);
        if let Some(top) = leaders.fetch_optional(&mut *connection).await? {
            return Ok(top);
        }
        depth *= 8;
    }
}
