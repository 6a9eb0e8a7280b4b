//! The stages of each type of job, in order.

use like_wire::JobType;
use serde::{Deserialize, Serialize};

/// A job stays at a stage for as many steps as that takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    /// Sends an import's pages.
    Import,
    /// Has the users' writes refused, so that a listing that finds no more of their edges is final.
    Bar,
    /// Takes the ids out of staged imports, whose rows could otherwise arrive after the sweep.
    Unstage,
    /// Drops the records of who has unliked or viewed the items.
    Scrub,
    /// Has the tallies forget the users.
    Forget,
    /// Lists the ids' edges, and sends a write for each.
    Sweep,
    /// Scrubs what has come during the sweep.
    Rescrub,
    /// Waits until the ledger has the job's writes.
    Settle,
    /// Waits until the sinks have their counts, and drops the rows that still name the users.
    Drain,
    /// Once `failover_margin` has passed, drops what names the users in Redis, and lifts their bars.
    Clear,
    /// Lifts the users' bars.
    Lift,
}

impl Stage {
    fn plan(job_type: JobType) -> &'static [Self] {
        use Stage::*;
        match job_type {
            JobType::Import => &[Import, Settle],
            JobType::SuspendUsers => &[Bar, Sweep, Settle],
            JobType::RestoreUsers => &[Sweep, Lift],
            JobType::EraseItems => &[Unstage, Scrub, Sweep, Rescrub],
            JobType::EraseUsers => &[Bar, Unstage, Scrub, Forget, Sweep, Settle, Drain, Clear],
        }
    }

    pub(super) fn first(job_type: JobType) -> Self {
        Self::plan(job_type)[0]
    }

    /// The stage after this one, unless it is the last.
    pub fn next(self, job_type: JobType) -> Option<Self> {
        let mut plan = Self::plan(job_type).iter().copied();
        plan.find(|stage| *stage == self).and(plan.next())
    }
}
