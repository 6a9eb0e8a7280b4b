//! The like service's durable record in Postgres, and the count columns.
//!
//! [`Ledger`] lists the roles, each of which has a module. Ordinary reads and writes use the sea-orm
//! entities in `entities`. Bulk statements, and those whose plan or locking matters, are SQL files
//! beside their callers. Both kinds can share one transaction.

mod actions;
mod audit;
mod batch_size;
mod buckets;
mod column;
mod database;
mod entities;
mod error;
mod imports;
mod items;
mod jobs;
mod lists;
mod maintenance;
mod partitions;
mod pool;
mod schema;
mod sinks;
mod tasks;
mod values;
mod writer;

use like_runtime::{Config, config::ConfigError};

use database::Transaction;
use error::Result;
use pool::Pool;

pub use audit::{
    AuditStore, ComparedRows, Confirmation, EdgeScan, ExpectedCount, ScannedItem, Suspect,
    SweepPass, WrongRow,
};
pub use batch_size::BatchSize;
pub use buckets::{LONGEST_WINDOW, SHORTEST_WINDOW};
pub use column::{ColumnCheck, ColumnPage, ColumnSource, ColumnWriter, CountColumn};
pub use database::Database;
pub use error::LedgerError;
pub use imports::{
    Comparison, Difference, Import, ImportStore, MissingFrom, OverCap, QueryOutput, RowOutcomes,
    SourceRows, StagedPage, StagedRow, Staging, USER_BLOCKED,
};
pub use items::{
    Export, ExportedRow, ItemPage, ItemQuery, ItemStore, LastWriteTimes, MemberPage, Members,
    Snapshot, StoredItem,
};
pub use jobs::{
    BlockedUsers, CapCheck, CapStore, Checkpoint, EdgeListing, Job, JobRecord, JobStore,
    ListedEdge, NewJob, NewerBlockedUsers, Stage, Unrecovered,
};
pub use lists::{List, ListEntry, ListReader, ListReaderShare, Page, Side};
pub use maintenance::Maintenance;
pub use partitions::{Incarnation, Partition, PartitionStore};
pub use schema::{HiddenTables, Inspection, RemovedAction, Schema};
pub use sinks::{
    Claim, Heartbeat, MISSING_ROWS_KEPT, Owner, RetryReason, Sink, SinkKind, SinkReport, SinkSpec,
    SinkStore,
};
pub use tasks::{CONSUMER, ProcessReport, Progress, TaskStore};
pub use writer::LedgerWriter;

/// The ledger's roles, which share one pool of connections. Give a task a clone of the role that it
/// needs. [`ListReader`] is not among them, because it has a pool of its own.
#[derive(Clone)]
pub struct Ledger {
    pub audit: AuditStore,
    pub caps: CapStore,
    pub imports: ImportStore,
    pub items: ItemStore,
    pub jobs: JobStore,
    pub maintenance: Maintenance,
    pub partitions: PartitionStore,
    pub schema: Schema,
    pub sinks: SinkStore,
    pub tasks: TaskStore,
    pub writer: LedgerWriter,
}

impl Ledger {
    /// The pool connects when it is first used.
    pub fn new(config: &Config, connections: u32) -> Result<Self, ConfigError> {
        let pool = Pool::new(config, connections)?;
        Ok(Self {
            audit: AuditStore(pool.clone()),
            caps: CapStore(pool.clone(), actions::capped(config)),
            imports: ImportStore(pool.clone()),
            items: ItemStore(pool.clone()),
            jobs: JobStore(pool.clone()),
            maintenance: Maintenance(pool.clone()),
            partitions: PartitionStore(pool.clone()),
            schema: Schema(pool.clone()),
            sinks: SinkStore(pool.clone()),
            tasks: TaskStore(pool.clone()),
            writer: LedgerWriter::new(pool, config),
        })
    }
}
