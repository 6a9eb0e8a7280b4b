use like_core::{JobState, JobType};
use serde::{Deserialize, Serialize};

/// The body of `POST /v1/jobs`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum JobRequest {
    EraseUsers {
        users: Vec<String>,
    },
    EraseItems {
        kind: String,
        items: Vec<String>,
    },
    SuspendUsers {
        users: Vec<String>,
    },
    RestoreUsers {
        users: Vec<String>,
    },
    /// Sends the rows that likectl has staged under this id, which becomes the job's.
    Import {
        import: String,
    },
}

/// The reply to `POST /v1/jobs` and `GET /v1/jobs/{id}`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Job {
    pub id: String,
    #[serde(rename = "type")]
    pub job_type: JobType,
    pub state: JobState,
    /// The edges and tallies that it has changed so far. A step that was cut short is not counted.
    pub changed: i64,
    /// What holds it up, or why it failed.
    #[cfg_attr(feature = "schema", schema(required))]
    pub problem: Option<String>,
}
