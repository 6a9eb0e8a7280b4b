//! Compares a source with the ledger, and stages the writes that would make the ledger match it.

use like_core::ActionName;
use like_runtime::config::Action;
use sea_orm::FromQueryResult;
use serde::Serialize;
use sqlx::{query, query_as};

use super::{OverCap, Staging, staging::staged_row};
use crate::{
    Result,
    database::cursor::{declare, fetch},
    values::{by_name, numbers},
};

#[derive(Debug, Default, Serialize, FromQueryResult)]
pub struct Comparison {
    /// Edges that only the source has, or totals that are higher there.
    pub ledger_lacks: i64,
    pub source_lacks: i64,
    /// Differences that a write since the source's time accounts for.
    pub newer: i64,
    /// Edges that only the source has, of users who are suspended.
    pub suspended: i64,
    /// Edges that only the source has, because `max_per_user` leaves them no room.
    pub capped: i64,
    /// The time of the ledger's latest write among the real differences.
    #[serde(skip)]
    pub latest: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MissingFrom {
    Ledger,
    Source,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    pub missing_from: MissingFrom,
    pub item: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<i64>,
}

impl Staging {
    /// `as_of` is the source's time, in microseconds since 1970.
    pub async fn compare(&mut self, action: &Action, as_of: i64) -> Result<Comparison> {
        let number = action.name.number();
        let group = action.with_rivals();
        let create = match action.is_tally() {
            true => query(include_str!("differing_totals.sql")).bind(number),
            false => query(include_str!("differing_edges.sql"))
                .bind(number)
                .bind(numbers(group))
                .bind(as_of),
        };
        create.execute(self.tx.sql()).await?;
        if let Some(cap) = action.max_per_user {
            let flag = query(include_str!("capped.sql")).bind(number);
            flag.bind(i64::from(cap)).execute(self.tx.sql()).await?;
        }
        let count = query(include_str!("count_differences.sql"));
        by_name(count.fetch_one(self.tx.sql()).await?)
    }

    /// After a comparison, the first rows that are missing from one side.
    pub async fn differences(&mut self, side: MissingFrom, limit: u32) -> Result<Vec<Difference>> {
        let list = query_as(include_str!("differences.sql")).bind(side == MissingFrom::Source);
        let rows = list.bind(i64::from(limit)).fetch_all(self.tx.sql()).await?;
        let difference = |(item, user, line)| Difference {
            missing_from: side,
            item,
            user,
            line,
        };
        Ok(rows.into_iter().map(difference).collect())
    }

    pub async fn over_cap_after_repair(
        &mut self,
        action: &ActionName,
        cap: u32,
    ) -> Result<Option<OverCap>> {
        let gains = include_str!("repair_gains.sql");
        self.over_cap_after(gains, action, cap).await
    }

    /// Stages a write for each difference.
    pub async fn stage_repairs(&mut self, action: &ActionName) -> Result<()> {
        let repairs = declare(include_str!("repairs.sql")).bind(action.number());
        repairs.execute(self.tx.sql()).await?;
        while let Some(rows) = fetch(&mut self.tx).await? {
            for row in rows {
                self.push(staged_row(row)?).await?;
            }
        }
        Ok(())
    }
}
