//! The users whose writes are refused. Each partition keeps a copy of the list.

use sqlx::{query, query_as};

use crate::{Job, Ledger, LedgerError, Members, ids::texts};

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

    /// Bars a job's users or lifts their bars. Returns the list's version before and after, or
    /// `None` if another runner has taken the job past this stage.
    pub async fn set_bars(
        &self,
        job: &Job,
        barred: bool,
    ) -> Result<Option<(i64, i64)>, LedgerError> {
        let change = match barred {
            true => "INSERT INTO bars SELECT unnest($1::text[]) ON CONFLICT DO NOTHING",
            false => "DELETE FROM bars WHERE user_id = ANY ($1)",
        };
        self.durably(async |to| {
            if !job.is_current(to).await? {
                return Ok(None);
            }
            let versions = query_as(include_str!("next_bars.sql"))
                .fetch_one(&mut *to)
                .await?;
            query(change).bind(texts(&job.ids)).execute(to).await?;
            Ok(Some(versions))
        })
        .await
    }
}
