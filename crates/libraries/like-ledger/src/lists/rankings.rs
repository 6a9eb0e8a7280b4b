//! Rankings: the items with the highest counts, over all time or within a window.
//!
//! A window is the sum of a few dozen buckets, each indexed by count. The threshold algorithm finds
//! the top without reading them whole. It takes the leaders of each bucket: no item can have more
//! outside them than the sum of each bucket's last leader. Once enough leaders beat that, the top is
//! among the leaders, and those that could be in it are summed exactly. Until then it looks deeper.

use std::time::Duration;

use like_core::ActionName;
use like_events::Id;
use sea_orm::{QuerySelect, prelude::*};
use sqlx::query_as;

use super::{ListReader, batches::Batches};
use crate::{
    Result, Transaction, buckets,
    entities::action,
    values::{column, stored_id},
};

/// An action, a window and a number of items.
type Request = (ActionName, Option<Duration>, usize);
type Top = Option<Vec<(Id, i64)>>;
/// Those who ask for the same ranking at once share one answer.
pub(super) type Rankings = Batches<Request, (), Top>;

impl ListReader {
    /// The first `limit` items with their counts, ties in the order of their ids' bytes.
    /// `None` if the ledger does not rank the action.
    pub async fn ranking(
        &self,
        action: &ActionName,
        window: Option<Duration>,
        limit: usize,
    ) -> Result<Top> {
        let (reader, request) = (self.clone(), (action.clone(), window, limit));
        let kind = request.clone();
        let query = move |callers: Vec<()>| {
            let top = reader.clone().rank(request.clone());
            async move { Ok(vec![top.await?; callers.len()]) }
        };
        self.shared.rankings.ask(kind, (), query).await
    }

    async fn rank(self, (action, window, limit): Request) -> Result<Top> {
        let top = match window {
            None => {
                let call = format!("top_of_all_time({}, {limit})", action.number());
                self.call(&call).await?.pop()
            }
            Some(window) => {
                let top = self.read(async |tx| within(tx, &action, window, limit).await);
                top.await?
            }
        };
        let entry = |(item, count): (String, i64)| Ok((stored_id(&item)?, count));
        top.map(|(items, counts)| items.into_iter().zip(counts).map(entry).collect())
            .transpose()
    }
}

async fn within(
    tx: &mut Transaction,
    action: &ActionName,
    window: Duration,
    limit: usize,
) -> Result<Option<(Vec<String>, Vec<i64>)>> {
    let ranked = action::Entity::find_by_id(action.number());
    let ranked = ranked.filter(action::Column::Ranked.eq(true));
    let now = ranked.select_only().expr(Expr::cust("now()"));
    let Some(now): Option<DateTimeUtc> = now.into_tuple().one(tx).await? else {
        return Ok(None);
    };
    let runs = buckets::cover(window, buckets::minute(now.timestamp_micros()));
    let mut depth = 2 * limit as i64;
    // This ends at the latest when the depth exceeds the size of the largest bucket.
    loop {
        let leaders = query_as(include_str!("leaders.sql"))
            .bind(action.number())
            .bind(column(&runs, |run| run.span))
            .bind(column(&runs, |run| run.first))
            .bind(column(&runs, |run| run.last))
            .bind(limit as i64)
            .bind(depth);
        if let Some(top) = leaders.fetch_optional(tx.sql()).await? {
            return Ok(Some(top));
        }
        depth *= 8;
    }
}
