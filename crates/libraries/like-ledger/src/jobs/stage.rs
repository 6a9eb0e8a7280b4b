//! The stages of each type of job, and how far a job has come within its stage.

use like_core::{JobType, Version};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A job stays at a stage for as many steps as that takes. The serialized names are stored data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    /// Sends an import's pages.
    #[serde(rename = "import")]
    Import,
    /// Blocks the users, so that they gain no edges while their edges are being removed.
    #[serde(rename = "bar")]
    BlockUsers,
    /// Removes the ids from staged imports, whose rows could otherwise arrive after `WriteEdges`.
    #[serde(rename = "unstage")]
    PurgeStagedRows,
    /// Deletes the records of who has unliked or viewed the items.
    #[serde(rename = "scrub")]
    PurgeItemHistory,
    /// Makes the tallies forget the users.
    #[serde(rename = "forget")]
    PurgeTallyKeys,
    /// Lists the ids' edges, and sends a write that removes or restores each.
    #[serde(rename = "sweep")]
    WriteEdges,
    /// Deletes the history that was added during `WriteEdges`.
    #[serde(rename = "rescrub")]
    PurgeLateHistory,
    /// Waits until the ledger has the job's writes.
    #[serde(rename = "settle")]
    AwaitLedger,
    /// Waits until the sinks have their counts, and deletes the rows that still name the users.
    #[serde(rename = "drain")]
    AwaitSinks,
    /// After `failover_margin`, deletes what names the users in Redis, and unblocks them.
    #[serde(rename = "clear")]
    PurgeRedis,
    #[serde(rename = "lift")]
    UnblockUsers,
}

impl Stage {
    fn plan(job_type: JobType) -> &'static [Self] {
        use Stage::*;
        match job_type {
            JobType::Import => &[Import, AwaitLedger],
            JobType::SuspendUsers => &[BlockUsers, WriteEdges, AwaitLedger],
            JobType::RestoreUsers => &[WriteEdges, UnblockUsers],
            JobType::EraseItems => &[
                PurgeStagedRows,
                PurgeItemHistory,
                WriteEdges,
                PurgeLateHistory,
            ],
            JobType::EraseUsers => &[
                BlockUsers,
                PurgeStagedRows,
                PurgeItemHistory,
                PurgeTallyKeys,
                WriteEdges,
                AwaitLedger,
                AwaitSinks,
                PurgeRedis,
            ],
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

/// Where a job's next step continues. It is stored as an array whose meaning depends on the stage.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Checkpoint {
    /// The stage has saved no progress.
    Start,
    /// `PurgeStagedRows` has checked the pages up to this one.
    StagedPage { import: Uuid, number: i32 },
    /// `PurgeTallyKeys` has checked the keys that expire before this time.
    TallyKeys { expires_from: i64 },
    /// Each partition's head at the end of `AwaitLedger`. No later write names the users.
    Heads(Vec<Version>),
}

impl Checkpoint {
    pub(super) fn from_stored(stage: Stage, stored: &[i64]) -> Self {
        match (stage, stored) {
            (_, []) => Self::Start,
            (Stage::PurgeStagedRows, &[high, low, number]) => Self::StagedPage {
                import: Uuid::from_u64_pair(high as u64, low as u64),
                number: number as i32,
            },
            (Stage::PurgeTallyKeys, &[expires_from]) => Self::TallyKeys { expires_from },
            (_, heads) => Self::Heads(heads.to_vec()),
        }
    }

    pub(super) fn stored(&self) -> Vec<i64> {
        match self {
            Self::Start => Vec::new(),
            Self::StagedPage { import, number } => {
                let (high, low) = import.as_u64_pair();
                vec![high as i64, low as i64, i64::from(*number)]
            }
            Self::TallyKeys { expires_from } => vec![*expires_from],
            Self::Heads(heads) => heads.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use like_core::word;

    use super::*;

    #[test]
    fn stages_keep_their_stored_names() {
        let names = |job_type| Vec::from_iter(Stage::plan(job_type).iter().map(word)).join(" ");
        let erase_users = "bar unstage scrub forget sweep settle drain clear";
        assert_eq!(names(JobType::EraseUsers), erase_users);
        assert_eq!(names(JobType::EraseItems), "unstage scrub sweep rescrub");
        assert_eq!(names(JobType::RestoreUsers), "sweep lift");
        assert_eq!(names(JobType::Import), "import settle");
    }

    #[test]
    fn a_stored_checkpoint_is_read_by_its_stage_and_stored_again_unchanged() {
        use Checkpoint::*;
        let (import, number) = (Uuid::from_u64_pair(u64::MAX, 2), 3);
        for (stage, stored, checkpoint) in [
            (Stage::PurgeStagedRows, vec![], Start),
            (
                Stage::PurgeStagedRows,
                vec![-1, 2, 3],
                StagedPage { import, number },
            ),
            (
                Stage::PurgeTallyKeys,
                vec![7],
                TallyKeys { expires_from: 7 },
            ),
            (Stage::AwaitSinks, vec![7], Heads(vec![7])),
            (Stage::PurgeRedis, vec![1, 2, 3], Heads(vec![1, 2, 3])),
        ] {
            assert_eq!(Checkpoint::from_stored(stage, &stored), checkpoint);
            assert_eq!(checkpoint.stored(), stored);
        }
    }
}
