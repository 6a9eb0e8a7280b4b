//! The users whose writes are refused. Each partition keeps a copy of the list.

use like_events::Id;
use sqlx::{query, query_as};

use crate::{Ledger, LedgerError, Members};

pub struct Bars {
    pub version: i64,
    pub users: Members,
}

impl Ledger {
    pub async fn bars(&self) -> Result<Bars, LedgerError> {
        let read =
            "SELECT version, (SELECT string_agg(user_id, E'\\n') FROM bars) FROM bars_version";
        let (version, users): (_, Option<String>) = self
            .alone(async |to| query_as(read).fetch_one(to).await)
            .await?;
        Ok(Bars {
            version,
            users: Members(users.unwrap_or_default()),
        })
    }

    /// Bars users or lifts their bars. Returns the list's version before and after.
    pub async fn set_bars(&self, users: &[Id], barred: bool) -> Result<(i64, i64), LedgerError> {
        let next = "WITH old AS (SELECT version FROM bars_version FOR UPDATE) \
                    UPDATE bars_version AS new SET version = greatest(old.version + 1, \
                    (extract(epoch FROM clock_timestamp()) * 1000000)::bigint) FROM old \
                    RETURNING old.version, new.version";
        let change = match barred {
            true => "INSERT INTO bars SELECT unnest($1::text[]) ON CONFLICT DO NOTHING",
            false => "DELETE FROM bars WHERE user_id = ANY ($1)",
        };
        let users: Vec<_> = users.iter().map(Id::as_str).collect();
        self.durably(async |to| {
            let versions = query_as(next).fetch_one(&mut *to).await?;
            query(change).bind(users).execute(to).await?;
            Ok(versions)
        })
        .await
    }
}
