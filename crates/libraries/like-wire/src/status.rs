use serde::{Deserialize, Serialize};

/// The reply to `GET /v1/status`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Status {
    /// The ledger and every sink have every write.
    pub settled: bool,
    /// Every store is up, every partition is open, no sink is failing and no task is stalled.
    pub healthy: bool,
    /// Writes accepted so far, including those that changed nothing.
    pub accepted: i64,
    /// How many of them the ledger has.
    pub applied: i64,
    /// Messages in the ledger queue that could not be read.
    pub set_aside: i64,
    /// Imports, erasures, suspensions and restorations that have not ended.
    pub running_jobs: i64,
    /// Those of them whose last step failed.
    pub held_up_jobs: i64,
    /// Everything that is wrong, each with what to do about it.
    pub problems: Vec<String>,
    pub stores: Stores,
    pub partitions: Vec<PartitionStatus>,
    pub sinks: Vec<SinkStatus>,
    /// The background tasks of every process.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schema(required))]
    pub tasks: Vec<TaskStatus>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Stores {
    pub redis: StoreStatus,
    pub rabbitmq: StoreStatus,
    pub postgres: StoreStatus,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct StoreStatus {
    pub state: StoreState,
    #[cfg_attr(feature = "schema", schema(required))]
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum StoreState {
    Up,
    Away,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct PartitionStatus {
    pub id: u16,
    pub state: PartitionState,
    #[cfg_attr(feature = "schema", schema(required))]
    pub epoch: Option<i64>,
    /// The last version accepted.
    #[cfg_attr(feature = "schema", schema(required))]
    pub head: Option<i64>,
    /// The last version in the ledger.
    #[cfg_attr(feature = "schema", schema(required))]
    pub position: Option<i64>,
    /// Writes that the ledger does not have yet.
    #[cfg_attr(feature = "schema", schema(required))]
    pub lag: Option<i64>,
    /// The age of the oldest of them.
    #[cfg_attr(feature = "schema", schema(required))]
    pub lag_ms: Option<i64>,
    /// Writes that count towards `max_backlog`. Unlike `lag`, it is known while Postgres is away.
    #[cfg_attr(feature = "schema", schema(required))]
    pub backlog: Option<i64>,
    /// Writes whose `.changed` events the broker has not answered yet.
    #[cfg_attr(feature = "schema", schema(required))]
    pub events_lag: Option<i64>,
    /// The instance that answered holds this partition's lease.
    pub relayed_here: bool,
    pub resident_items: i64,
    /// Items that are in use are being evicted to make room.
    pub crowded: bool,
    /// `.changed` messages of this epoch that the broker refused for some subscriber.
    pub refused_events: i64,
    #[cfg_attr(feature = "schema", schema(required))]
    pub problem: Option<String>,
}

/// - `degraded`: Writes are acknowledged without the broker's confirm.
/// - `full`: The backlog is at its bound, so writes get 503.
/// - `opening`: Waiting for a new epoch.
/// - `lost`: The ledger lacks writes that the outbox no longer has.
/// - `away`: Redis cannot be reached or cannot be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum PartitionState {
    Open,
    Degraded,
    Full,
    Opening,
    Lost,
    Away,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct SinkStatus {
    /// `<kind>.<action>.column` or `<kind>.<action>.count`.
    pub name: String,
    pub state: SinkState,
    /// Dirty items that wait to be written.
    pub pending: i64,
    /// The age of the oldest of them.
    pub lag_ms: i64,
    /// Items whose row does not exist.
    pub missing: i64,
    /// Items whose row refused its count.
    pub unwritable: i64,
    #[cfg_attr(feature = "schema", schema(required))]
    pub problem: Option<String>,
}

/// - `not_ours`: The column holds the application's own counts and is left alone.
/// - `undecided`: counter-consumer has not looked at the column yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum SinkState {
    Ok,
    Behind,
    Failing,
    NotOurs,
    Undecided,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct TaskStatus {
    /// Such as `ledger`, `jobs`, `clean-up`, `lookups`, `lists`, or the name of a sink.
    pub name: String,
    pub state: TaskState,
    /// How long it has gone without progress, in the process where that is longest.
    pub waiting_ms: i64,
    #[cfg_attr(feature = "schema", schema(required))]
    pub problem: Option<String>,
}

/// - `failing`: Its last attempt failed, and it tries again.
/// - `stalled`: Its work has waited for 25 s without progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
pub enum TaskState {
    Ok,
    Failing,
    Stalled,
}
