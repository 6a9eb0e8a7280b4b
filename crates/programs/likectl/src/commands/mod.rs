//! One module for each command.

mod check;
mod diff;
mod export;
mod import;
mod jobs;
mod migrate;
mod repair;
mod status;
mod tail;
mod verify;

use anyhow::Result;

use crate::{console::Console, target::Target};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Validate the configuration, and try each store and column. Changes nothing.
    Check,
    /// Apply the ledger's migrations, and a change of `partitions`.
    Migrate,
    /// Show how each store, partition and sink is doing.
    Status(status::Args),
    /// Compare Redis, the ledger and the columns. Safe under live traffic.
    Verify(verify::Args),
    /// Mend what verify finds, and send every count again.
    Repair(repair::Args),
    /// Add edges or totals from a file or a query. Never undoes a newer write.
    Import(import::Args),
    /// Compare a file or a query with the ledger.
    Diff(diff::Args),
    /// Write edges and totals to standard output, in a form that import reads.
    Export(export::Args),
    /// Erase users: their edges, the follows of them and every trace of their ids.
    EraseUsers(jobs::Args),
    /// Erase every edge and tally of items.
    EraseItems {
        kind: String,
        #[command(flatten)]
        args: jobs::Args,
    },
    /// Refuse users' writes, and take their edges out of every count.
    Suspend(jobs::Args),
    /// End users' suspension, and put their edges back.
    Restore(jobs::Args),
    /// Print events as they pass.
    Tail(tail::Args),
}

impl Command {
    /// Returns false if the report shows a difference or a failure.
    pub async fn run(self, target: &Target, console: &Console) -> Result<bool> {
        match self {
            Self::Check => check::run(target, console).await,
            Self::Migrate => migrate::run(target, console).await,
            Self::Status(args) => status::run(args, target, console).await,
            Self::Verify(args) => verify::run(args, target, console).await,
            Self::Repair(args) => repair::run(args, target, console).await,
            Self::Import(args) => import::run(args, target, console).await,
            Self::Diff(args) => diff::run(args, target, console).await,
            Self::Export(args) => export::run(args, target).await,
            Self::EraseUsers(args) => jobs::erase_users(args, target, console).await,
            Self::EraseItems { kind, args } => jobs::erase_items(kind, args, target, console).await,
            Self::Suspend(args) => jobs::suspend(args, target, console).await,
            Self::Restore(args) => jobs::restore(args, target, console).await,
            Self::Tail(args) => tail::run(args, target, console).await,
        }
    }
}
