//! The JSON shapes of the like service's HTTP API, shared by the server and its client.

mod audit;
mod job;
mod lists;
mod page;
mod problem;
mod status;
mod toggle;

pub use audit::{AuditPage, Difference, Place, Repair, Verify};
pub use job::{Job, JobRequest};
pub use like_core::{JobState, JobType, Scope, of_word, word};
pub use lists::{ItemEntry, ListPage, Ranked, Ranking, Totals, UserEntry};
pub use page::{ItemState, Page};
pub use problem::Problem;
pub use status::{
    PartitionState, PartitionStatus, SinkState, SinkStatus, Status, StoreState, StoreStatus,
    Stores, TaskState, TaskStatus,
};
pub use toggle::{BatchReply, BatchResult, Tallied, ToggleState, Written};
