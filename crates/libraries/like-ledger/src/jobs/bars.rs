//! The users whose writes are refused. Each partition keeps a copy of the list.

use like_wire::JobType;
use sqlx::{query, query_as};

use crate::{Job, Ledger, LedgerError, Members, ids::texts};

pub struct Bars {
    pub version: i64,
    /// Those who are being erased.
    pub erased: Members,
    pub suspended: Members,
}

impl Ledger {
    pub async fn bars(&self) -> Result<Bars, LedgerError> {
        let read = query_as(include_str!("bars.sql"));
        let (version, erased, suspended) = self.alone(async |to| read.fetch_one(to).await).await?;
        Ok(Bars {
            version,
            erased: Members(erased),
            suspended: Members(suspended),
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
            true => query(include_str!("bar.sql"))
                .bind(texts(&job.ids))
                .bind(job.job_type == JobType::EraseUsers),
            false => query("DELETE FROM bars WHERE user_id = ANY ($1)").bind(texts(&job.ids)),
        };
        self.durably(async |to| {
            if !job.is_current(to).await? {
                return Ok(None);
            }
            let versions = query_as(include_str!("next_bars.sql"))
                .fetch_one(&mut *to)
                .await?;
            change.execute(to).await?;
            Ok(Some(versions))
        })
        .await
    }
}
