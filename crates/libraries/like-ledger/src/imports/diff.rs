//! A source against the ledger, and the writes that would make the ledger agree.

use like_core::ActionName;
use like_runtime::config::Action;
use serde::Serialize;
use sqlx::{query, query_as};

use super::{
    OverCap, Staging,
    staging::{StagedColumns, staged},
};
use crate::{
    LedgerError,
    cursor::{declare, fetch},
    ids::numbers,
};

/// Removals go first, so that nobody passes a cap on the way.
const MENDS: &str = "SELECT coalesce(line, 0), $1::integer, item, user_id, mend, line IS NOT NULL \
    FROM differences WHERE verdict = 'real' ORDER BY line IS NOT NULL, item, user_id";
const GAINS: &str = "SELECT user_id, sum(CASE WHEN line IS NULL THEN -1 ELSE 1 END) AS gain \
    FROM differences WHERE verdict = 'real' GROUP BY user_id";

#[derive(Debug, Default, Serialize)]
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
pub enum Lacking {
    Ledger,
    Source,
}

#[derive(Debug, Serialize)]
pub struct Lack {
    pub missing_from: Lacking,
    pub item: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<i64>,
}

impl Staging {
    /// `as_of` is the source's time, in microseconds since 1970.
    pub async fn compare(
        &mut self,
        action: &Action,
        as_of: i64,
    ) -> Result<Comparison, LedgerError> {
        let number = action.name.number();
        let group = action.with_rivals();
        let create = match action.is_tally() {
            true => query(include_str!("differing_totals.sql")).bind(number),
            false => query(include_str!("differing_edges.sql"))
                .bind(number)
                .bind(numbers(group))
                .bind(as_of),
        };
        create.execute(&mut *self.transaction).await?;
        if let Some(cap) = action.max_per_user {
            let mark = query(include_str!("capped.sql"))
                .bind(number)
                .bind(i64::from(cap));
            mark.execute(&mut *self.transaction).await?;
        }
        let count = query_as(include_str!("count_differences.sql"));
        let (ledger_lacks, source_lacks, newer, suspended, capped, latest) =
            count.fetch_one(&mut *self.transaction).await?;
        Ok(Comparison {
            ledger_lacks,
            source_lacks,
            newer,
            suspended,
            capped,
            latest,
        })
    }

    /// The first of what one side lacks, after a comparison.
    pub async fn lacks(&mut self, side: Lacking, limit: u32) -> Result<Vec<Lack>, LedgerError> {
        let list = "SELECT item, nullif(user_id, ''), line FROM differences \
                    WHERE verdict = 'real' AND (line IS NULL) = $1 ORDER BY item, user_id LIMIT $2";
        let list = query_as(list).bind(side == Lacking::Source);
        let rows = list.bind(i64::from(limit));
        let rows = rows.fetch_all(&mut *self.transaction).await?;
        let lack = |(item, user, line)| Lack {
            missing_from: side,
            item,
            user,
            line,
        };
        Ok(rows.into_iter().map(lack).collect())
    }

    pub async fn over_cap_when_mended(
        &mut self,
        action: &ActionName,
        cap: u32,
    ) -> Result<Option<OverCap>, LedgerError> {
        self.over_cap_after(GAINS, action, cap).await
    }

    /// Puts a write for each difference into pages.
    pub async fn mend(&mut self, action: &ActionName) -> Result<(), LedgerError> {
        let mends = query(declare(MENDS)).bind(action.number());
        mends.execute(&mut *self.transaction).await?;
        while let Some(rows) = fetch::<StagedColumns>(&mut self.transaction).await? {
            for row in rows {
                self.push(staged(row)?).await?;
            }
        }
        Ok(())
    }
}
