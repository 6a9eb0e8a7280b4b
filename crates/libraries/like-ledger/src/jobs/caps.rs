//! Holding users against `max_per_user`.

use like_core::{ActionName, Version};
use sqlx::{Row, query, query_as};

use super::Listing;
use crate::{Ledger, LedgerError, database::PROMPT, ids::numbers};

/// A user who has added to a capped action.
#[derive(Clone, Copy, Debug)]
pub struct CapCheck {
    id: i64,
    /// How many edges they had added when this was read.
    added: i64,
    action: i32,
    /// After a failover, the same id and count may belong to another check.
    incarnation: i64,
}

impl CapCheck {
    pub fn is_of(&self, action: &ActionName) -> bool {
        self.action == action.number()
    }
}

impl Ledger {
    pub async fn has_cap_checks(&self) -> Result<bool, LedgerError> {
        if self.capped.is_empty() {
            return Ok(false);
        }
        let first = self.database.within(PROMPT, self.cap_checks(1));
        Ok(!first.await?.is_empty())
    }

    /// The oldest checks that are due.
    pub async fn cap_checks(&self, limit: i64) -> Result<Vec<CapCheck>, LedgerError> {
        let read = "SELECT id, added, action, incarnation() FROM cap_checks \
             WHERE action = ANY ($1) ORDER BY id LIMIT $2";
        let read = query_as(read).bind(numbers(&self.capped)).bind(limit);
        let rows = self.alone(async |to| read.fetch_all(to).await).await?;
        let check = |(id, added, action, incarnation)| CapCheck {
            id,
            added,
            action,
            incarnation,
        };
        Ok(rows.into_iter().map(check).collect())
    }

    /// Lists up to `limit` edges that are past their user's cap, and clears the checks that find
    /// none. `heads` are the partitions' heads from after the checks were read; there is no listing
    /// unless the ledger has reached them.
    pub async fn past_caps(
        &self,
        checks: &[(CapCheck, u32)],
        heads: &[Version],
        limit: i64,
    ) -> Result<Option<Listing>, LedgerError> {
        let ids: Vec<_> = checks.iter().map(|(check, _)| check.id).collect();
        let added: Vec<_> = checks.iter().map(|(check, _)| check.added).collect();
        let caps: Vec<_> = checks.iter().map(|(_, cap)| i64::from(*cap)).collect();
        let list = query(include_str!("past_caps.sql")).bind(&ids).bind(&added);
        let incarnation = checks.first().map(|(check, _)| check.incarnation);
        let list = list.bind(caps).bind(limit).bind(incarnation);
        let row = self
            .batch_of_step(async |to| list.fetch_one(to).await)
            .await?;
        let listing = Listing::read(&row)?;
        if !listing.has_reached(heads) {
            return Ok(None);
        }
        let over: Vec<i64> = row.try_get(5)?;
        // A full listing has not looked at the users after its last.
        let seen = over.last().filter(|_| over.len() as i64 == limit);
        let clear = query(include_str!("clear_checks.sql"))
            .bind(&ids)
            .bind(&added);
        let clear = clear.bind(&over).bind(seen).bind(incarnation);
        self.alone(async |to| clear.execute(to).await).await?;
        Ok(Some(listing))
    }
}
